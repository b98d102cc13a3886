"""What an agent is told about the run of an interactive job."""

from msgspec import Struct


class Interactive(Struct, kw_only=True):
    """However such a run is stopped, its outputs are sent as if it had exited."""

    use_seconds: float  # the least time between two reports that it was used
    abandon_seconds: float | None = None  # it is ended after so long with no terminal attached
