"""How quickly a user gets inside a job, and what it costs everyone else.

    python -m benchmarks.interactive [--pool caraway-full] [--only prompt,echo] [--scale 0.1]

On the full stack the client and the agent are on different web processes, so every frame passes Redis.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import pty
import secrets
import socket
import statistics
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from benchmarks import listening_job
from benchmarks.measurements import exit_on_sigterm, resident_megabytes, scaled, submit_to_start
from benchmarks.pools import CarawayPool, running, until
from benchmarks.pools.caraway import CARAWAY
from benchmarks.pools.process import Process
from caraway.client.rest import Client
from caraway.client.streams import JobStream, open_job_stream
from caraway.errors import Conflict
from caraway.protocol.terminals import Kind, pack

Figures = dict[str, float]
TERMINALS = 200


@asynccontextmanager
async def terminal(client: Client, job: str, command: str = "") -> AsyncIterator[JobStream]:
    """A session that has printed something, such as its prompt."""
    request = {"session": secrets.token_hex(8), "command": command}
    async with open_job_stream(client, job, "terminal", request) as stream:
        await output_of(stream)
        yield stream
        await stream.write(pack(Kind.HANG_UP))


async def output_of(stream: JobStream) -> bytes:
    while (message := await stream.read())[0] != Kind.OUTPUT:
        assert message[0] != Kind.EXIT, message
    return message[1:]


async def prompt(pool: CarawayPool, client: Client, scale: float) -> Figures:
    """From the request that a click makes to the shell's first output. The first opens the link too."""
    new, existing = [], []
    for _ in range(scaled(10, scale)):
        await asyncio.sleep(0.5)
        began = time.monotonic()
        job = client.post("/apps/terminal/jobs", {})["id"]
        while len(new) == len(existing):
            assert time.monotonic() - began < 60, "the job does not start"
            with suppress(Conflict):
                async with terminal(client, job):
                    new.append(time.monotonic() - began)
            await asyncio.sleep(0.02)
        began = time.monotonic()
        async with terminal(client, job):
            existing.append(time.monotonic() - began)
        client.post(f"/jobs/{job}/end", {})
    return {
        "new job to prompt, median ms": 1000 * statistics.median(new),
        "the slowest, ms": 1000 * max(new),
        "running job to prompt, median ms": 1000 * statistics.median(existing),
    }


def local_echo(keys: int) -> float:
    master, slave = pty.openpty()
    delays = []
    for _ in range(keys):
        began = time.monotonic()
        os.write(master, b"x")
        os.read(master, 1)
        delays.append(time.monotonic() - began)
    os.close(master)
    os.close(slave)
    return statistics.median(delays)


async def echo_delays(client: Client, job: str, keys: int) -> list[float]:
    delays = []
    async with terminal(client, job, "printf ready; exec cat") as stream:
        for _ in range(keys):
            await asyncio.sleep(0.01)
            began = time.monotonic()
            await stream.write(pack(Kind.INPUT, b"x"))
            await output_of(stream)
            delays.append(time.monotonic() - began)
    return delays


async def echo(pool: CarawayPool, client: Client, scale: float) -> Figures:
    """What the path adds to a local terminal's echo."""
    job = listening_job.start(pool)
    keys = scaled(500, scale, least=20)
    local = local_echo(keys)
    delays = await echo_delays(client, job.id, keys)
    return {
        "a keystroke's echo adds, median ms": 1000 * (statistics.median(delays) - local),
        "the same, 99th percentile ms": 1000 * (statistics.quantiles(delays, n=100)[-1] - local),
    }


def download(port: int, mebibytes: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(listening_job.FLOOD + b"%d\n" % mebibytes)
        buffer = bytearray(1 << 20)
        assert sum(iter(lambda: connection.recv_into(buffer), 0)) == mebibytes << 20


def upload(port: int, mebibytes: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(listening_job.COUNT)
        for _ in range(mebibytes):
            connection.sendall(bytes(1 << 20))
        connection.shutdown(socket.SHUT_WR)
        assert int(connection.recv(100)) == mebibytes << 20


async def throughput(pool: CarawayPool, client: Client, scale: float) -> Figures:
    """From a program here to one in the job, through the commands that users would use."""
    job = listening_job.start(pool)
    mebibytes = scaled(1000, scale)
    environment = pool.env | {"CARAWAY_URL": client.address.url}

    def pipe(port: int, mebibytes: int) -> None:
        command = [CARAWAY, "condor_ssh_to_job", job.id, f"head -c {mebibytes}M /dev/zero"]
        subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True
        )

    figures = {}
    before = resident_megabytes(pool)
    with closing(
        Process([CARAWAY, "forward", job.id, f"0:{job.port}"], environment, job.work / "log")
    ) as forward:
        port = int(until(forward.output).split()[1].partition(":")[2])
        ways = {"forward, from the job": download, "forward, to the job": upload, "condor_ssh_to_job": pipe}
        for label, move in ways.items():
            began = time.monotonic()
            move(port, mebibytes)
            figures[f"{label}, MB/s"] = (mebibytes << 20) / 1e6 / (time.monotonic() - began)
    return figures | {"the pool's memory grew by, MB": resident_megabytes(pool) - before}


async def crowd(pool: CarawayPool, client: Client, scale: float) -> Figures:
    """The race's start time, with and without open terminals. They alternate, as speeds drift."""
    job = listening_job.start(pool, "request_memory = 4000")
    count = scaled(TERMINALS, scale)

    async def start_times() -> list[float]:
        delays = []
        for attempt in range(scaled(12, scale)):
            await asyncio.sleep(1 + (attempt * 0.618) % 1)
            delays.append(await asyncio.to_thread(submit_to_start, pool))
        return delays

    alone, crowded = [], []
    for _ in range(2):
        alone += await start_times()
        async with AsyncExitStack() as terminals:
            for _ in range(count):
                await terminals.enter_async_context(terminal(client, job.id, "exec sh"))
            crowded += await start_times()
    return {
        "submit to start, mean ms": 1000 * statistics.mean(alone),
        f"with {count} open terminals, mean ms": 1000 * statistics.mean(crowded),
    }


WORKLOADS = {run.__name__: run for run in (prompt, echo, throughput, crowd)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pool", choices=("caraway", "caraway-full"), default="caraway")
    parser.add_argument("--only", default=",".join(WORKLOADS), help=f"of {', '.join(WORKLOADS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiply the size of each workload by this")
    options = parser.parse_args()
    exit_on_sigterm()
    with running(options.pool) as pool:
        assert isinstance(pool, CarawayPool)
        client = Client(pool.add_web_process() if options.pool == "caraway-full" else pool.url, pool.token)
        for name in options.only.split(","):
            for label, figure in asyncio.run(WORKLOADS[name](pool, client, options.scale)).items():
                print(f"{label:42}{figure:10.1f}", flush=True)
            pool.run("condor_rm", "-all", check=False)


if __name__ == "__main__":
    main()
