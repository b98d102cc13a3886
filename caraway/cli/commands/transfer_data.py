"""condor_transfer_data"""

from __future__ import annotations

import time

from caraway.cli.flags import Flag, parse
from caraway.cli.job_status import COMPLETED, RUNNING, SUSPENDED
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.selection import CONSTRAINT, POOL_FLAGS, check_all, client_for, select
from caraway.client.spool import fetch_outputs
from caraway.client.transport import PoolUnreachable
from caraway.errors import BadInput, CarawayError, NotFound

USAGE = """condor_transfer_data [FLAG...] (CLUSTER | CLUSTER.PROC | USER)...
Fetches the outputs of jobs that were submitted with -spool. A completed job then leaves the queue."""
FLAGS = (Flag("a|ll", "All of your jobs"), CONSTRAINT, *POOL_FLAGS)
HAS_RUN = f"NumJobStarts > 0 && JobStatus != {RUNNING} && JobStatus != {SUSPENDED}"


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if not (arguments.words or "constraint" in arguments or "all" in arguments):
        raise BadInput("Name a job, a cluster or a user, or give -constraint or -all.")
    check_all(arguments)
    client = client_for(arguments)
    selection = select(arguments.words, [*arguments.expressions("constraint"), HAS_RUN])
    # A job that is named can be fetched again from history, for as long as the spool keeps its files.
    named = "ids" in selection and "owners" not in selection
    query = selection | {"mine": not arguments.words, "scope": "all" if named else "queue"}
    rows = list(client.rows("/jobs/query", query | {"columns": ["JobStatus"]}))
    if not rows:
        hint = "" if named else " For one that has left the queue, give its id or its cluster."
        print_stderr(f"There are no outputs to fetch: no such job has finished a run.{hint}")
        return 1
    print_stdout("Fetching data files...")
    failed = False
    for job, status in rows:
        try:
            fetch_outputs(client, job)
        except PoolUnreachable:
            raise
        except CarawayError as error:
            print_stderr(f"ERROR: job {job}: {error}")
            failed = True
            if not isinstance(error, NotFound):  # if its files are gone, let the job leave the queue
                continue
        if status == COMPLETED:  # StageOutFinish ends its LeaveJobInQueue
            fetched = {"StageOutFinish": str(int(time.time()))}
            client.post("/jobs/actions/edit", {"ids": [job], "attributes": fetched})
    return int(failed)
