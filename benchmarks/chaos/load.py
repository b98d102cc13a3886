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
PATIENCE_SECONDS = 90
LONG_SECONDS = 3 * LEASE_SECONDS
SPOOLING = 16  # the hold code
DIAMOND = {"top": (), "left": ("top",), "right": ("top",), "bottom": ("left", "right")}
WEIGHTS = {"short": 4, "burst": 1, "long": 0.5, "transfer": 4, "spool": 2, "retry": 2, "dag": 2}


@dataclass
class Order:
    """One submission. Each of its tasks is a job, or a DAG's node, and has a record under that name."""

    name: str
    style: str
    folder: Path
    tasks: list[str] = field(default_factory=list)
    acknowledged: bool = False


class Load:
    def __init__(self, pool: CarawayPool, seed: int) -> None:
        self.pool, self.seed = pool, seed
        self.records = pool.scratch()
        self.program = Path(shutil.copy(Path(__file__).with_name("job.sh"), pool.scratch()))
        self.orders: list[Order] = []
        self.holds: dict[str, str] = {}
        """The job of each hold that was acknowledged, by its reason."""
        self.removals: dict[str, bool] = {}
        """Whether each was acknowledged, by job."""
        self.events: list[dict[str, Any]] = []
        """As the feed gave them, each with the time at which it was `seen`."""
        self._unfinished: dict[str, None] = {}
        self._cursor, self._numbers = "0", itertools.count()
        self._storm = os.open(self.records, os.O_RDONLY)  # while it is locked, long jobs go on

    def begin(self) -> None:
        """A job on each machine that lasts until some fault ends it, and then one of each style."""
        dice = random.Random(self.seed)
        fcntl.flock(self._storm, fcntl.LOCK_EX)
        for machine in DOMAINS:
            # A rank would lose to the pool's own, which fills one machine first
            first_there = f'requirements = TARGET.Machine == "{machine}" || NumJobStarts > 0'
            order = self._submit("lasting", dice, first_there)
            until((self.records / order.tasks[0]).exists, 120)
        for style in WEIGHTS:
            self._submit(style, dice)

    @contextmanager
    def going(self) -> Iterator[None]:
        over = threading.Event()

        def repeat(step: Callable[[random.Random], None], pause: float, user: int) -> None:
            dice = random.Random(f"{self.seed} {user}")
            while not over.wait(dice.uniform(0, 2 * pause)):
                step(dice)

        steps = [(self._meddle, 1.0), (self._watch, 0.2), *[(self._submit_another, 1.5)] * SUBMITTERS]
        with ThreadPoolExecutor(len(steps)) as threads:
            users = [threads.submit(repeat, *step, user) for user, step in enumerate(steps)]
            try:
                yield
            finally:
                over.set()
        for user in users:
            user.result()

    def jobs_begun(self) -> int:
        return len(os.listdir(self.records))

    def finish(self) -> None:
        """Until every job has ended, or none has for a long time."""
        os.close(self._storm)
        last_news, known = time.monotonic(), 0
        while time.monotonic() < last_news + PATIENCE_SECONDS:
            self._release_all()
            self._did("condor_rm", "-constraint", f"JobStatus == 5 && HoldReasonCode == {SPOOLING}")
            left = self.pool.run("condor_q", "-constraint", "JobStatus != 4", "-af", "ProcId", check=False)
            self._watch()
            if left.returncode == 0 and not left.stdout:
                break
            if (ends := sum(event["kind"] in ("completed", "removed") for event in self.events)) > known:
                last_news, known = time.monotonic(), ends
            time.sleep(1)
        self._did("condor_transfer_data", "-constraint", "JobStatus == 4")

    def _did(self, *command: object, cwd: Path | None = None) -> bool:
        return self.pool.run(*command, cwd=cwd, check=False).returncode == 0

    def _submit_another(self, dice: random.Random) -> None:
        if len(self._unfinished) < MOST_UNFINISHED:
            self._submit(dice.choices([*WEIGHTS], [*WEIGHTS.values()])[0], dice)

    def _submit(self, style: str, dice: random.Random, *more: str) -> Order:
        order = Order(f"{style}{next(self._numbers)}", style, self.pool.scratch())
        count = dice.randint(1, {"short": 20, "long": 2, "lasting": 1}.get(style, 4))
        count += BURST * (style == "burst")
        task = f"{order.name}.$({'node' if style == 'dag' else 'Process'})"
        lengths = {"short": 0, "burst": 0, "long": LONG_SECONDS, "lasting": 3600}
        seconds = lengths.get(style, dice.choice([0, 0.3, 2]))
        failures = {"retry": 2, "dag": 1}.get(style, "-")
        lines = [
            f"executable = {self.program}",
            f"arguments = {self.records}/{task} $(Cluster).$(Process) {seconds} {failures}",
            f'+Task = "{task}"\noutput = {task}.out\nlog = log\njob_max_vacate_time = 2',
            *more,
        ]
        if style in ("transfer", "spool") or (style == "dag" and dice.random() < 0.5):
            (order.folder / "input").write_bytes(dice.randbytes(dice.choice([100, 50_000, 1_500_000])))
            lines += ["should_transfer_files = YES", "transfer_input_files = input"]
        if style == "retry":
            lines += ["max_retries = 2"]
        (order.folder / "job.sub").write_text(
            "\n".join([*lines, f"queue {1 if style == 'dag' else count}\n"])
        )
        order.tasks = [f"{order.name}.{part}" for part in (DIAMOND if style == "dag" else range(count))]
        self.orders.append(order)
        if style == "dag":
            (order.folder / "flow.dag").write_text(_diamond())
            command = ["condor_submit_dag", "-append", f'+Task = "{order.name}"', "flow.dag"]
        else:
            command = ["condor_submit", *["-spool"] * (style == "spool"), "job.sub"]
        order.acknowledged = self._did(*command, cwd=order.folder)
        return order

    def _meddle(self, dice: random.Random) -> None:
        """A DAG's jobs are held but never removed, so each DAG has to succeed."""
        query = ["-constraint", "JobUniverse == 5 && JobStatus < 3", "-af", "ClusterId", "ProcId", "Task"]
        rows = [row.split() for row in self.pool.run("condor_q", *query, check=False).stdout.splitlines()]
        rows = [row for row in rows if not row[2].startswith("lasting")]
        action = dice.choice(["hold", "hold and release", "release", "release", "remove"])
        if action == "release" or not rows:
            self._release_all()
            return
        cluster, proc, task = dice.choice(rows[:20])  # the oldest, which are the likeliest to be running
        job, reason = f"{cluster}.{proc}", f"whim {dice.getrandbits(48)}."
        if action == "remove" and not task.startswith("dag"):
            self.removals[job] = self._did("condor_rm", job) or self.removals.get(job, False)
        elif self._did("condor_hold", "-reason", reason, job):
            self.holds[reason] = job
            if action == "hold and release":
                self._did("condor_release", job)

    def _release_all(self) -> None:
        self._did("condor_release", "-constraint", f"HoldReasonCode != {SPOOLING}")

    def _watch(self, _: object = None) -> None:
        with suppress(OSError, HTTPException, ValueError):
            while (answer := self.pool.api("GET", f"/events?cursor={self._cursor}"))[0] == 200:
                self._cursor = answer[1]["next"]
                for event in answer[1]["events"]:
                    self._note(event | {"seen": time.time()})
                if not answer[1]["more"]:
                    return

    def _note(self, event: dict[str, Any]) -> None:
        self.events.append(event)
        if event["kind"] == "submitted":
            self._unfinished |= {f"{event['cluster']}.{proc}": None for proc in range(event["data"]["count"])}
        elif event["state"] in ("completed", "removed"):
            self._unfinished.pop(event["job"], None)


def _diamond() -> str:
    lines = [f'JOB {node} job.sub\nVARS {node} node="{node}"\nRETRY {node} 1' for node in DIAMOND]
    lines += [f"PARENT {' '.join(parents)} CHILD {node}" for node, parents in DIAMOND.items() if parents]
    return "\n".join([*lines, "SCRIPT POST bottom /usr/bin/test $RETURN = 0\n"])
