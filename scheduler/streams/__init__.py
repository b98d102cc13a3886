"""The server's end of streams, which carry bytes to and from agents and never touch the database."""
