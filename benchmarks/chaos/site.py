"""The pool under test: a server, three more machines and a cloud, each with parts that can fail."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.chaos.databases import EmbeddedDatabase, FullDatabase
from benchmarks.pools import CarawayPool, running, until
from benchmarks.pools.cloud import Cloud, running_cloud
from benchmarks.pools.link import Link
from benchmarks.pools.pool import clean_environment
from benchmarks.pools.process import Process

LEASE_SECONDS = 10
CONFIG = f"""
NUM_CPUS = 6
JOB_DEFAULT_LEASE_DURATION = {LEASE_SECONDS}
NEGOTIATOR_INTERVAL = 5
RESERVED_SPOOL_MB = 0
GRID_ALLOWED_HOSTS = 127.0.0.1
GRIDMANAGER_JOB_PROBE_INTERVAL = 1
"""
ACCESS_POINT = "door"
DOMAINS = {ACCESS_POINT: "lab", "near": "lab", "far": "elsewhere"}


class Disk:
    """A file system of its own, in this process's mount namespace."""

    SIZE = 2 << 30

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(exist_ok=True)
        kept = {file: file.read_bytes() for file in path.glob("*.json")}  # a spool says whose it is
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={self.SIZE},mode=755", "none", path], check=True)
        for file, data in kept.items():
            file.write_bytes(data)

    def _resize(self, size: int) -> bool:
        command = ["mount", "--options-mode=ignore", "-o", f"remount,size={size}", str(self.path)]
        return subprocess.run(command, capture_output=True).returncode == 0

    def fill(self) -> None:
        """Shrink the disk to what is used, trying again if a file grows meanwhile."""
        until(lambda: self._resize(max(shutil.disk_usage(self.path).used, 1)))  # 0 would mean no limit

    def make_room(self) -> None:
        until(lambda: self._resize(self.SIZE))

    @contextmanager
    def read_only(self) -> Iterator[None]:
        """Make the disk read-only for a while. Files that are open stay writable."""
        subprocess.run(["mount", "--bind", "-o", "ro", self.path, self.path], check=True)
        try:
            yield
        finally:
            self.close()

    def close(self) -> None:
        subprocess.run(["umount", "--lazy", self.path], check=True)


@dataclass
class Machine:
    agent: Process
    link: Link
    scratch: Disk
    clock_error: Path
    home: Path

    def supervisor(self) -> psutil.Process:
        """Its supervisor, once it has one. That may have outlived the agent that started it."""

        def found() -> list[psutil.Process]:
            everyone = psutil.process_iter(["cmdline", "create_time"])
            return [each for each in everyone if {"-S", str(self.home)} <= set(each.info["cmdline"] or ())]

        # A job that is being started looks the same
        return min(until(found, 120), key=lambda each: each.info["create_time"])


@dataclass
class Site:
    pool: CarawayPool
    spool: Disk
    machines: dict[str, Machine]
    database: EmbeddedDatabase | FullDatabase
    cloud: Cloud
    cloud_link: Link

    def scratch_spaces(self) -> list[Path]:
        local = (self.pool.home / "data/agent/scratch").resolve()
        return [local, *(path for each in self.machines.values() for path in each.scratch.path.iterdir())]


def child_of(parent: Process, word: str) -> psutil.Process:
    """The child with this name, or this word on its command line, once there is one."""

    def found() -> psutil.Process | None:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(parent.pid).children():
                words = re.findall(r"[^\s/;]+", " ".join(child.cmdline()[1:]))
                if word in (child.name(), *words):
                    return child
        return None

    child = until(found, 120)
    assert child
    return child


@contextmanager
def running_site(kind: str) -> Iterator[Site]:
    with running_cloud() as cloud, running(kind, CONFIG) as pool, ExitStack() as stack:
        assert isinstance(pool, CarawayPool)
        pool.env["CARAWAY_ACCESS_POINT"] = ACCESS_POINT
        spool = stack.enter_context(closing(Disk(pool.home / "data/spool")))
        machines = {name: _machine(pool, name, stack) for name in DOMAINS}
        database = EmbeddedDatabase(pool) if kind == "caraway" else FullDatabase(pool)
        until(lambda: pool.run("condor_q", check=False).returncode == 0)
        yield Site(pool, spool, machines, database, cloud, stack.enter_context(closing(Link(cloud.url))))


def _machine(pool: CarawayPool, name: str, stack: ExitStack) -> Machine:
    scratch = stack.enter_context(closing(Disk(pool.home.with_name(f"{name}-scratch"))))
    link = stack.enter_context(closing(Link(pool.url)))
    clock_error = pool.home.with_name(f"{name}-clock")
    clock_error.touch()
    path = [
        str(Path(__file__).with_name("wrong_clock")),
        *filter(None, [clean_environment().get("PYTHONPATH")]),
    ]
    agent = pool.add_agent(
        name,
        f"--url={link.url}",
        f"--scratch={scratch.path}",
        file_system_domain=DOMAINS[name],
        is_access_point=name == ACCESS_POINT,
        through=("env", f"PYTHONPATH={':'.join(path)}", f"CLOCK_ERROR_FILE={clock_error}"),
    )
    stack.callback(agent.close)
    return Machine(agent, link, scratch, clock_error, pool.home.with_name(name))
