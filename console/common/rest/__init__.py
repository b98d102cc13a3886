"""What every REST route shares: tokens, errors, and how JSON is read and written."""
