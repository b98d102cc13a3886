"""How soon a pool belongs wholly to one group once the other group's last job has ended.

    python -m benchmarks.handover [--pools caraway,htcondor] [--scale 0.2]

The jobs themselves record the times, so the figure covers the agent, the server and the start of a process.
"""

from __future__ import annotations

import argparse

from benchmarks.measurements import IN_PLACE, exit_on_sigterm, stamps
from benchmarks.pools import KINDS, Pool, running, until

CORES = 100
TWO_GROUPS = """GROUP_NAMES = A1, A2
GROUP_QUOTA_DYNAMIC_A1 = 0.09
GROUP_QUOTA_DYNAMIC_A2 = 0.01
GROUP_AUTOREGROUP_A1 = true
GROUP_AUTOREGROUP_A2 = true
"""


def hand_over(pool: Pool, cores: int) -> float:
    work = pool.scratch()
    ends = work / "ends"
    starts = work / "starts"

    def submit(group: str, count: int, script: str) -> None:
        lines = [
            "executable = /bin/sh",
            f"arguments = \"-c '{script}'\"",
            f'+AccountingGroup = "{group}.user"',
        ]
        pool.submit("\n".join([*lines, f"{IN_PLACE}queue {count}"]), work)

    submit("A2", 10 * cores, f"sleep 2; date +%s.%N >> {ends}")
    until(lambda: len(stamps(ends)) >= 8 * cores, 600, 0.05)
    submit("A1", cores, f"date +%s.%N >> {starts}; exec sleep 1d")
    until(lambda: len(stamps(ends)) >= 10 * cores and len(stamps(starts)) >= cores, 600)
    pool.run("condor_rm", "-all")
    return max(stamps(starts)) - max(stamps(ends))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pools", default="caraway", help=f"of {', '.join(KINDS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiply the cores and the jobs by this")
    options = parser.parse_args()
    exit_on_sigterm()
    cores = max(2, round(CORES * options.scale))
    print(f"Seconds from A2's last end to A1's last start, on {cores} cores (target: 1)")
    for kind in options.pools.split(","):
        with running(kind, f"NUM_CPUS = {cores}\n{TWO_GROUPS}") as pool:
            print(f"{kind:18}{hand_over(pool, cores):8.3f}", flush=True)


if __name__ == "__main__":
    main()
