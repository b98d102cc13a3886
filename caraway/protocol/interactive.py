"""What an agent is told about a run that a person attends."""

from msgspec import Struct

OWN_SESSION = "own-program"


class Interactive(Struct, kw_only=True):
    """However such a run is stopped, its outputs are sent as if it had exited."""

    use_seconds: float  # the least time between two reports that it was used
    abandon_seconds: float | None = None  # it is ended after so long with no terminal and no computing
    busy_cpus: float | None = None  # the cores that it must keep busy for that to count as use


class OwnTerminal(Struct, kw_only=True):
    """The job's own program gets a pty, to which a client connects as to the session OWN_SESSION."""

    term: str
    rows: int
    columns: int
