"""Jobs: the transition table, the Ledger that writes every change, and the operations built on it."""
