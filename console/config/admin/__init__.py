"""The admin site's pages for settings, groups, limits and their history."""
