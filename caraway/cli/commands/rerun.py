"""caraway rerun"""

from __future__ import annotations

from caraway.cli.dag_jobs import CONTROLLER_UNIVERSE
from caraway.cli.flags import parse
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.selection import POOL_FLAGS, client_for
from caraway.client.rest import quoted
from caraway.errors import BadInput

USAGE = """caraway rerun [FLAG...] CLUSTER
Queues the cluster's failed jobs again, with those that are held after failing, which it removes. For a DAG's
cluster, it retries the failed nodes. The jobs stay their owner's."""
FLAGS = POOL_FLAGS


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if len(arguments.words) != 1 or not arguments.words[0].isdecimal():
        raise BadInput("Name one cluster, by its number.")
    client = client_for(arguments)
    job = client.get(f"/jobs/{quoted(arguments.words[0])}.0")
    address = f"/submissions/{job['submission']}"
    if job["attributes"].get("JobUniverse") == CONTROLLER_UNIVERSE or "DAGManJobId" in job["attributes"]:
        receipt = client.post(f"{address}/dag/retry", {})
        print_stdout(f"The DAG goes on, as cluster {receipt['controller']}.")
    else:
        receipt = client.post(f"{address}/rerun", {})
        print_stdout(f"{receipt['count']} job(s) submitted to cluster {receipt['cluster']}.")
    for warning in receipt["warnings"]:
        print_stderr(f"WARNING: {warning}")
    return 0
