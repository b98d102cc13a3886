"""The pages that show how the pool is shared."""
