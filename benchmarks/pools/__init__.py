"""Private, loopback-only pools of Caraway or HTCondor, driven through their condor_* commands."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.pools.caraway import CarawayPool, caraway_pool
from benchmarks.pools.htcondor import TUNING, htcondor_pool
from benchmarks.pools.pool import Pool, until

__all__ = ["KINDS", "CarawayPool", "Pool", "running", "until"]

KINDS = ("caraway", "caraway-full", "htcondor", "htcondor-default")

# Room for every job to fit on paper, whatever the host has.
BASE_CONFIG = "MEMORY = 64000\nJOB_DEFAULT_REQUESTDISK = 1024\n"


@contextmanager
def running(kind: str, config: str = "NUM_CPUS = 8", like: Path | None = None) -> Iterator[Pool]:
    """`htcondor` is tuned for speed, `htcondor-default` is as shipped, and Caraway gets no tuning.

    Its home starts as a copy of `like`, if that is given.
    With KEEP_POOL set, the pool's folder and logs stay in /tmp afterwards.
    """
    top = Path(tempfile.mkdtemp(prefix="pool-", dir="/tmp"))  # other accounts must be able to reach it
    top.chmod(0o755)
    tuning = TUNING.read_text() if kind == "htcondor" else ""
    (top / "pool.conf").write_text(f"{tuning}{BASE_CONFIG}{config}\n")
    launch = caraway_pool if kind.startswith("caraway") else htcondor_pool
    try:
        if like:
            subprocess.run(["cp", "--archive", like, top / "home"], check=True)  # with its owners
        with launch(kind, top / "home", top / "pool.conf") as pool:
            yield pool
    finally:
        if not os.environ.get("KEEP_POOL"):
            shutil.rmtree(top, ignore_errors=True)
