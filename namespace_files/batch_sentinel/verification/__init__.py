"""May I use this batch? Looks at it until a contract gives its verdict."""
