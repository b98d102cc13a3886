"""Which job gets which slot, and why the others wait.

`cycle.run_cycle` reads a snapshot (`snapshots`), plans with no database (`planner`), and commits what still
holds (`commit`, `outcome`). `blame` decides whose fault a failure was, and `why` explains a wait.
"""
