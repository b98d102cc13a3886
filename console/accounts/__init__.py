"""Signing in, and what people may change about their own accounts."""
