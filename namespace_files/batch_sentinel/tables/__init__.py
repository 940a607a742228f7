"""From rows to a request file, and from a result folder to rows."""
