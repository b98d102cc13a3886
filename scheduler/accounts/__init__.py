"""Users' roles and keys, who their jobs are charged to, and what they have used."""
