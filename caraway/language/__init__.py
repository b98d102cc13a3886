"""The languages that users write and read. Nothing here imports Django."""
