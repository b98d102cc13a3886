"""`caraway demo`: a throwaway pool with machines, users and a varied load of real jobs."""
