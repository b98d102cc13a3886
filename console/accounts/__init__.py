"""User accounts: signing in, the Account page, and managing users."""
