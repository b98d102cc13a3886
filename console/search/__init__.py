"""The search box, and searching jobs over REST."""
