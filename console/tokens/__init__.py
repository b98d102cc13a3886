"""API tokens: on the Account page, over REST and in the admin site."""
