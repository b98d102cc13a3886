"""How large a DAG may be. docs/reference/dags.md lists these."""

MAX_NODES = 1_000_000
MAX_TEXT = 200_000_000  # characters, with a file counted at each use and an ALL_NODES line once for each node
MAX_FILES = 100_000  # uses of INCLUDE and SPLICE
MAX_REPEATED_LINES = 100_000  # of files that one DAG file or splice includes more than once
MAX_NESTING = 40  # of INCLUDE and SPLICE, and of sub-DAGs
MAX_NAME = 1_000  # characters of a node's name, with its splices, or of a category's
MAX_RESCUE = 999
MAX_WARNINGS = 20
