"""The pages for machines and their slots."""
