"""Finding the run that a stream is about."""

from caraway.agent.runs.live_run import Run
from caraway.agent.runs.manager import Runs
from caraway.errors import Conflict
from caraway.protocol.terminals import JOB_HAS_ENDED


def started_run(runs: Runs, run_id: int) -> Run:
    """The run, if its program is running. Otherwise raises Conflict."""
    run = runs.live.get(run_id)
    if (run is None and run_id in runs.seen) or (run and run.outcome):
        raise Conflict(JOB_HAS_ENDED)
    if run is None or run.started_at is None:
        raise Conflict("The job has not started yet.")
    return run
