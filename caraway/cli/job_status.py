"""The values of JobStatus. They are plain numbers, since importing enum would slow every command's start."""

IDLE = 1
RUNNING = 2
REMOVED = 3
COMPLETED = 4
HELD = 5
TRANSFERRING_OUTPUT = 6
SUSPENDED = 7
UNKNOWN = 10  # a mirrored job that HTCondor's history has lost

ON_A_MACHINE = (RUNNING, TRANSFERRING_OUTPUT, SUSPENDED)
