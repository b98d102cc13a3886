"""Until when each run may live without word from the server. The agent and the supervisor each hold a copy."""

LONGEST_MARGIN = 30.0
NEVER_RENEWED = float("-inf")


class Leases:
    def __init__(self) -> None:
        self.renewed_at = NEVER_RENEWED  # when the last message that the server answered was sent
        self.seconds = (
            0.0  # the machine's, which holds for agent requests and for jobs with none of their own
        )
        self.own: dict[int, float] = {}  # by run

    def renew(self, renewed_at: float, seconds: float) -> None:
        self.renewed_at, self.seconds = renewed_at, seconds

    def length(self, run: int | None) -> float:
        return self.seconds if run is None else self.own.get(run, self.seconds)

    def end(self, run: int | None) -> float:
        """In steady time, and a little early: a job must be dead before the server gives it up."""
        seconds = self.length(run)
        return self.renewed_at + seconds - min(seconds / 10, LONGEST_MARGIN)
