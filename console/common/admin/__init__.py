"""The admin site itself, and what every feature's admin is built from."""
