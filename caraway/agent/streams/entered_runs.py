"""Finding the run that a stream is about."""

from caraway.agent.runs.live_run import Run
from caraway.agent.runs.manager import Runs
from caraway.errors import Conflict


def started_run(runs: Runs, run_id: int) -> Run:
    """The run, if its program is running. Otherwise raises Conflict."""
    run = runs.live.get(run_id)
    if (run is None and run_id in runs.seen) or (run and run.outcome):
        raise Conflict("The job has ended.")
    if run is None or run.started_at is None:
        raise Conflict("The job has not started yet.")
    return run
