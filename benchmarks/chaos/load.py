"""Users who submit, hold, release and remove with the real commands, and remember what they were told."""

from __future__ import annotations

import fcntl
import itertools
import os
import random
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Any

from benchmarks.chaos.site import DOMAINS, LEASE_SECONDS
from benchmarks.pools import CarawayPool, until

MOST_UNFINISHED = 150
BURST = 100  # enough short jobs for some to be prefetched
SUBMITTERS = 3  # a command may wait long for a server or an access point that is away
LONGEST_STALL_SECONDS = 90
LONG_SECONDS = 3 * LEASE_SECONDS
SPOOLING = 16  # the hold code
DIAMOND = {"top": (), "left": ("top",), "right": ("top",), "bottom": ("left", "right")}
WEIGHTS = {"short": 4, "burst": 1, "long": 0.5, "transfer": 4, "spool": 2, "retry": 2, "dag": 2}


@dataclass
class Batch:
    """One submission. Each of its tasks is a job, or a DAG's node, and has a record under that name."""

    name: str
    style: str
    folder: Path
    tasks: list[str] = field(default_factory=list)
    acknowledged: bool = False


class Load:
    def __init__(self, pool: CarawayPool, seed: int) -> None:
        self.pool = pool
        self.seed = seed
        self.records = pool.scratch()
        self.program = Path(shutil.copy(Path(__file__).with_name("job.sh"), pool.scratch()))
        self.batches: list[Batch] = []
        self.holds: dict[str, str] = {}
        """The job of each hold that was acknowledged, by its reason."""
        self.removals: dict[str, bool] = {}
        """Whether each was acknowledged, by job."""
        self.events: list[dict[str, Any]] = []
        """As the feed gave them, each with the time at which it was `seen`."""
        self._unfinished: dict[str, None] = {}
        self._cursor = "0"
        self._numbers = itertools.count()
        self._faults_lock = os.open(self.records, os.O_RDONLY)  # while it is locked, long jobs go on

    def begin(self) -> None:
        """Start a job on each machine that lasts until a fault ends it. Then submit one of each style."""
        rng = random.Random(self.seed)
        fcntl.flock(self._faults_lock, fcntl.LOCK_EX)
        for machine in DOMAINS:
            # A rank would lose to the pool's own, which fills one machine first
            first_there = f'requirements = TARGET.Machine == "{machine}" || NumJobStarts > 0'
            batch = self._submit("lasting", rng, first_there)
            until((self.records / batch.tasks[0]).exists, 120)
        for style in WEIGHTS:
            self._submit(style, rng)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep the users at work, each on a thread."""
        stop = threading.Event()

        def repeat(step: Callable[[random.Random], None], pause: float, user: int) -> None:
            rng = random.Random(f"{self.seed} {user}")
            while not stop.wait(rng.uniform(0, 2 * pause)):
                step(rng)

        steps = [
            (self._act_on_a_job, 1.0),
            (self._read_feed, 0.2),
            *[(self._submit_another, 1.5)] * SUBMITTERS,
        ]
        with ThreadPoolExecutor(len(steps)) as threads:
            users = [threads.submit(repeat, *step, user) for user, step in enumerate(steps)]
            try:
                yield
            finally:
                stop.set()
        for user in users:
            user.result()

    def jobs_begun(self) -> int:
        return len(os.listdir(self.records))

    def finish(self) -> None:
        """Wait until every job has ended, or none has for a long time."""
        os.close(self._faults_lock)
        last_end_at = time.monotonic()
        known = 0
        while time.monotonic() < last_end_at + LONGEST_STALL_SECONDS:
            self._release_all()
            self._succeeds("condor_rm", "-constraint", f"JobStatus == 5 && HoldReasonCode == {SPOOLING}")
            left = self.pool.run("condor_q", "-constraint", "JobStatus != 4", "-af", "ProcId", check=False)
            self._read_feed()
            if left.returncode == 0 and not left.stdout:
                break
            ends = sum(event["kind"] in ("completed", "removed") for event in self.events)
            if ends > known:
                last_end_at = time.monotonic()
                known = ends
            time.sleep(1)
        self._succeeds("condor_transfer_data", "-constraint", "JobStatus == 4")

    def _succeeds(self, *command: object, cwd: Path | None = None) -> bool:
        return self.pool.run(*command, cwd=cwd, check=False).returncode == 0

    def _submit_another(self, rng: random.Random) -> None:
        if len(self._unfinished) < MOST_UNFINISHED:
            self._submit(rng.choices([*WEIGHTS], [*WEIGHTS.values()])[0], rng)

    def _submit(self, style: str, rng: random.Random, *more: str) -> Batch:
        batch = Batch(f"{style}{next(self._numbers)}", style, self.pool.scratch())
        count = rng.randint(1, {"short": 20, "long": 2, "lasting": 1}.get(style, 4))
        if style == "burst":
            count += BURST
        task = f"{batch.name}.$({'node' if style == 'dag' else 'Process'})"
        lengths = {"short": 0, "burst": 0, "long": LONG_SECONDS, "lasting": 3600}
        seconds = lengths.get(style, rng.choice([0, 0.3, 2]))
        failures = {"retry": 2, "dag": 1}.get(style, "-")
        lines = [
            f"executable = {self.program}",
            f"arguments = {self.records}/{task} $(Cluster).$(Process) {seconds} {failures}",
            f'+Task = "{task}"\noutput = {task}.out\nlog = log\njob_max_vacate_time = 2',
            *more,
        ]
        if style in ("transfer", "spool") or (style == "dag" and rng.random() < 0.5):
            (batch.folder / "input").write_bytes(rng.randbytes(rng.choice([100, 50_000, 1_500_000])))
            lines += ["should_transfer_files = YES", "transfer_input_files = input"]
        if style == "retry":
            lines += ["max_retries = 2"]
        (batch.folder / "job.sub").write_text(
            "\n".join([*lines, f"queue {1 if style == 'dag' else count}\n"])
        )
        batch.tasks = [f"{batch.name}.{part}" for part in (DIAMOND if style == "dag" else range(count))]
        self.batches.append(batch)
        if style == "dag":
            (batch.folder / "flow.dag").write_text(_diamond())
            command = ["condor_submit_dag", "-append", f'+Task = "{batch.name}"', "flow.dag"]
        else:
            command = ["condor_submit", *["-spool"] * (style == "spool"), "job.sub"]
        batch.acknowledged = self._succeeds(*command, cwd=batch.folder)
        return batch

    def _act_on_a_job(self, rng: random.Random) -> None:
        """A DAG's jobs are held but never removed, so each DAG has to succeed."""
        query = ["-constraint", "JobUniverse == 5 && JobStatus < 3", "-af", "ClusterId", "ProcId", "Task"]
        rows = [row.split() for row in self.pool.run("condor_q", *query, check=False).stdout.splitlines()]
        rows = [row for row in rows if not row[2].startswith("lasting")]
        action = rng.choice(["hold", "hold and release", "release", "release", "remove"])
        if action == "release" or not rows:
            self._release_all()
            return
        cluster, proc, task = rng.choice(rows[:20])  # the oldest, which are the likeliest to be running
        job = f"{cluster}.{proc}"
        reason = f"reason {rng.getrandbits(48)}."
        if action == "remove" and not task.startswith("dag"):
            self.removals[job] = self._succeeds("condor_rm", job) or self.removals.get(job, False)
        elif self._succeeds("condor_hold", "-reason", reason, job):
            self.holds[reason] = job
            if action == "hold and release":
                self._succeeds("condor_release", job)

    def _release_all(self) -> None:
        self._succeeds("condor_release", "-constraint", f"HoldReasonCode != {SPOOLING}")

    def _read_feed(self, _: object = None) -> None:
        with suppress(OSError, HTTPException, ValueError):
            while True:
                status, page = self.pool.api("GET", f"/events?cursor={self._cursor}")
                if status != 200:
                    return
                self._cursor = page["next"]
                for event in page["events"]:
                    self._record(event | {"seen": time.time()})
                if not page["more"]:
                    return

    def _record(self, event: dict[str, Any]) -> None:
        self.events.append(event)
        if event["kind"] == "submitted":
            self._unfinished |= {f"{event['cluster']}.{proc}": None for proc in range(event["data"]["count"])}
        elif event["state"] in ("completed", "removed"):
            self._unfinished.pop(event["job"], None)


def _diamond() -> str:
    lines = [f'JOB {node} job.sub\nVARS {node} node="{node}"\nRETRY {node} 1' for node in DIAMOND]
    lines += [f"PARENT {' '.join(parents)} CHILD {node}" for node, parents in DIAMOND.items() if parents]
    return "\n".join([*lines, "SCRIPT POST bottom /usr/bin/test $RETURN = 0\n"])
