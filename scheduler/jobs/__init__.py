"""Jobs: their states, the ledger and lifecycle that change them, and the queries that read them."""
