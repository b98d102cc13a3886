"""Until when each run may live without word from the server. Agent and supervisor each hold a copy."""

LONGEST_MARGIN = 30.0
NEVER_RENEWED = float("-inf")


class Leases:
    def __init__(self) -> None:
        self.renewed_at = NEVER_RENEWED  # when the last message that the server answered was sent
        self.seconds = 0.0  # the machine's lease, for agent requests and for jobs with none of their own
        self.own: dict[int, float] = {}  # jobs' own leases, by run

    def renew(self, renewed_at: float, seconds: float) -> None:
        self.renewed_at = renewed_at
        self.seconds = seconds

    def length(self, run: int | None) -> float:
        return self.seconds if run is None else self.own.get(run, self.seconds)

    def end(self, run: int | None) -> float:
        """When the lease ends, in steady time. It is a little early: a job must die before it is given up."""
        seconds = self.length(run)
        return self.renewed_at + seconds - min(seconds / 10, LONGEST_MARGIN)
