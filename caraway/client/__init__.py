"""The pool's REST API, as a client calls it: HTTP, submitting, and the spool."""
