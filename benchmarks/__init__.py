"""Measurements of speed and memory, and the private pools that they and the tests run on."""
