"""The pool's configuration, in the admin site and over REST."""
