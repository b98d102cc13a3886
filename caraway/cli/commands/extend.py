"""caraway extend"""

from __future__ import annotations

from caraway.cli.flags import Flag, parse
from caraway.cli.output import print_stdout
from caraway.cli.selection import POOL_FLAGS, client_for, is_job_id, one_job
from caraway.errors import BadInput
from caraway.language.interactive import parse_duration, roughly

USAGE = """caraway extend [FLAG...] JOB
Adds to the time limit of a running shell or app, as far as the pool allows."""
FLAGS = (Flag("t|ime LENGTH", "How much to add, such as 90m or 2h. The default is 1h"), *POOL_FLAGS)


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if len(arguments.words) != 1 or not is_job_id(arguments.words[0]):
        raise BadInput("Name one job, as in `caraway extend 5.0 -time 2h`.")
    job = one_job(arguments.words[0])
    length = arguments.value("time")
    body = {} if length is None else {"seconds": parse_duration(length)}
    left = client_for(arguments).post(f"/jobs/{job}/extend", body)
    at_most = "" if left["can_extend"] else " The pool allows no more."
    print_stdout(f"Job {job} has {roughly(left['seconds_left'])} left.{at_most}")
    return 0
