"""The admin site's pages for settings, groups, limits and their history. Importing one registers it."""

from console.config.admin import history, policies, settings  # noqa: F401
