"""Which job gets which slot, and why the others wait."""
