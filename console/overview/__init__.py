"""How the pool is doing as a whole, and what needs the user's attention."""
