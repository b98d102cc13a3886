"""Rules that act on jobs unattended: at exit, periodically, and at set times."""
