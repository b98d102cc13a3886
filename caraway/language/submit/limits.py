"""How large a submit description may be. docs/reference/submitting.md lists these limits."""

MAX_JOBS = 2_000_000
MAX_LINES = 100_000  # of commands; rows of items count as jobs
MAX_LINE = 8_000_000  # characters, which leaves room for a long list of items
MAX_QUEUE_STATEMENTS = 25_000
MAX_INCLUDES = 1_000
MAX_NESTING = 40  # of includes, of macros, and of `if`
MAX_VARIABLES = 1_000  # of one queue statement
MAX_ATTRIBUTES = 1_000  # +Name and request_name commands
MAX_VALUE = 1_000_000  # characters of one value, before and after its macros are expanded
MAX_JOB_TEXT = 8_000_000  # characters that macros produce for one job
MAX_MACRO_TEXT = 4_000_000_000  # characters that macros produce for all jobs together
MAX_CLUSTER_TEXT = 1_000_000_000  # bytes of the attributes that differ between a cluster's jobs
BLOCK = 5_000  # jobs that the server holds in memory at once, to store or to read them
MAX_BLOCK_TEXT = 100_000_000  # bytes of the attributes that differ between the jobs of one block
MIN_NODE_TEXT = 100_000  # bytes that each node of a DAG may have, however many share MAX_BLOCK_TEXT
MAX_RESTATED_TEXT = 400_000_000  # bytes of a job's ad, times the number of queue statements
MAX_WARNINGS = 20
