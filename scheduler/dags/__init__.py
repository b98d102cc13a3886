"""Running DAGs. All state is in the database, and one task (`advancing.advance`) moves every DAG on.

A node takes up to three steps: its PRE script, its job, and its POST script. A step is begun in a transaction
(`starting`), carried out by an agent's agent request or by a cluster of jobs (`launching`), and judged in a later
transaction (`judging`). A cluster is tied to its node in the transaction that publishes it, so a crash at any
point leaves the node either with its one cluster or with none.
"""
