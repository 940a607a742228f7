"""Messages for people, and how they get out."""
