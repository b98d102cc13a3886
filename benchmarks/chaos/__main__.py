"""Inflict random faults on a busy pool, and check that no job was lost, repeated or corrupted.

    python -m benchmarks.chaos [--seed 1] [--faults 200] [--pool caraway-full]

It exits with 1 on any violation. With KEEP_POOL set, the pool's folder and logs stay in /tmp.
"""

from __future__ import annotations

import argparse
import os
import sys
import time

from benchmarks.chaos import faults
from benchmarks.chaos.checker import Checker, by_kind
from benchmarks.chaos.instances import Instances
from benchmarks.chaos.load import Load
from benchmarks.chaos.site import running_site
from benchmarks.measurements import exit_on_sigterm

IN_NAMESPACE = "CHAOS_HAS_OWN_MOUNTS"
MOST_SHOWN = 5  # of each kind of violation


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1, help="fixes the faults, their order and their lengths")
    parser.add_argument("--faults", type=int, default=200, help="how many")
    parser.add_argument("--pool", choices=faults.KINDS, default="caraway-full")
    parser.add_argument("--only", default="", help="just the kinds of fault whose name holds this text")
    parser.add_argument("--stretch", type=float, default=1, help="makes each fault so many times as long")
    parser.add_argument("--settle", type=float, default=30, help="seconds that clearing up may take")
    options = parser.parse_args()
    options.kinds = [kind for kind in faults.KINDS[options.pool] if options.only.lower() in kind.name.lower()]
    if not options.kinds:
        parser.error(
            f"--only must match one of: {', '.join(kind.name for kind in faults.KINDS[options.pool])}"
        )
    return options


def enter_mount_namespace() -> None:
    """Run this program again in a mount namespace, so that the disks it mounts vanish however it ends."""
    if not os.environ.get(IN_NAMESPACE):
        rights = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
        command = ["unshare", "--mount", *rights, sys.executable, "-m", "benchmarks.chaos", *sys.argv[1:]]
        os.execvpe(command[0], command, os.environ | {IN_NAMESPACE: "1"})


def log(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, flush=True)


def main() -> int:
    options = parse()
    enter_mount_namespace()
    exit_on_sigterm()
    with running_site(options.pool) as site:
        log(f"The pool is up, in {site.pool.home.parent}")
        load = Load(site.pool, options.seed)
        instances = Instances(site)
        load.begin()
        with load.running():
            plan = faults.plan(options.kinds, options.faults, options.seed, options.stretch)
            inflicted = faults.inflict(site, plan, load.jobs_begun, log)
        log("Waiting for the jobs to end")
        instances.finish()
        load.finish()
        # Logs are written, and folders deleted, just after a job ends.
        deadline = time.monotonic() + options.settle
        while True:
            is_last_check = time.monotonic() >= deadline
            checker = Checker(site, load)
            violations = [*checker.violations(), *instances.violations()]
            if is_last_check or not violations:
                break
            time.sleep(2)
    print(f"\nSeed {options.seed} on {options.pool}: {checker.summary()}\n{inflicted.total()} faults")
    for name, count in sorted(inflicted.items()):
        print(f"{count:6}  {name}")
    print(f"{len(violations)} violations")
    for kind, count in by_kind(violations).items():
        print(f"{count:6}  {kind}")
        for violation in [each for each in violations if each.startswith(kind)][:MOST_SHOWN]:
            print(f"          {violation.partition(': ')[2]}")
    return int(bool(violations))


if __name__ == "__main__":
    sys.exit(main())
