"""Real HTCondor: the reference for behaviour and speed. htcondor.sh unpacks it on first use, as root."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.pools.pool import Pool, sourced
from console.launch.ports import reserved_port

LAUNCHER = Path(__file__).with_name("htcondor.sh")
TUNING = Path(__file__).with_name("htcondor-tuned.conf")


@contextmanager
def htcondor_pool(kind: str, home: Path, config: Path) -> Iterator[Pool]:
    try:
        with reserved_port() as port:
            environment = os.environ | {"COLLECTOR_PORT": str(port)}
            subprocess.run([LAUNCHER, "start", home, config], env=environment, check=True)
            yield Pool(kind, home, sourced(home / "env.sh"))
    finally:
        subprocess.run([LAUNCHER, "stop", home], check=False)
