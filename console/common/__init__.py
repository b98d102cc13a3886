"""What the pages and REST both use. It imports neither."""
