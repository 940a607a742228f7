"""Are my batches all right? Surveys the accounts, judges what it saw, and works out what is news."""
