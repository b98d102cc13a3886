"""Agents that speak the real protocol over real sockets, and only pretend to run their jobs.

They retry, send heartbeats and report as often as the real agent.
Every job reports its usage as a long-running one does.
"""

from __future__ import annotations

import asyncio
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvloop
from msgspec.structs import replace
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from benchmarks.hello import first_hello
from caraway import protocol
from caraway.agent.agent import FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS, WELCOME_SECONDS
from caraway.agent.supervisor.process_tree import LONGEST_SILENCE

CORES = 32


class SimulatedAgent:
    def __init__(self, url: str, token: str, job_seconds: float, counts: Counter[str], seed: int) -> None:
        self._url = url.replace("http", "ws", 1) + protocol.PATH
        self._token = token
        self._job_seconds = job_seconds
        self._counts = counts
        self._random = random.Random(seed)
        self.connected = False
        self.joins = 0
        self.running: dict[int, float] = {}  # when each began
        self._results: dict[int, protocol.Ended] = {}  # until acknowledged
        self._unsent: list[protocol.Report] = []
        self._has_reports = asyncio.Event()
        self._recorded = asyncio.Event()
        self._pool = ""

    async def serve(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            try:
                await asyncio.create_task(self._run_connection())  # as the real agent does
            except* (OSError, WebSocketException, EOFError):
                if self.connected:
                    pause = FIRST_RETRY_SECONDS
                self.connected = False
            await asyncio.sleep(pause * self._random.uniform(0.5, 1))
            pause = min(pause * 1.25, LONGEST_RETRY_SECONDS)

    async def _run_connection(self) -> None:
        headers = {"Authorization": f"Bearer {self._token}"}
        options = {"proxy": None, "compression": None, "max_size": None, "ping_timeout": 60}
        async with connect(self._url, additional_headers=headers, **options) as socket:
            await socket.send(protocol.encode(self._hello()))
            async with asyncio.timeout(WELCOME_SECONDS):
                welcome = protocol.decode_from_server(await socket.recv())
            if not isinstance(welcome, protocol.Welcome):
                raise ConnectionError(welcome)
            self._pool = welcome.pool
            self.connected = True
            self.joins += 1
            now = time.monotonic()
            self._unsent = [protocol.Started(run=run, age=now - at) for run, at in self.running.items()]
            self._has_reports.set()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._receive(socket))
                tasks.create_task(self._report(socket))
                tasks.create_task(self._send_heartbeats(socket, welcome.heartbeat_seconds))
                tasks.create_task(self._report_usage())

    def _hello(self) -> protocol.Hello:
        hardware = protocol.Hardware(cpus=CORES, memory_mb=128_000, disk_kb=10**9, arch="X86_64")
        runs = [*self.running, *self._results]
        return replace(
            first_hello(hardware, protocol.Accounts(own="root", can_switch=True)),
            runs=runs,
            just_started=not self.joins,
            pool=self._pool,
            newest_run=max(runs, default=0),
            results=[result for result in self._results.values() if result.ending is protocol.Ending.EXITED],
        )

    async def _receive(self, socket: ClientConnection) -> None:
        while True:
            match message := protocol.decode_from_server(await socket.recv()):
                case protocol.Orders():
                    for spec in message.start:
                        if spec.patience_seconds:
                            self._give_back(spec.id)
                        else:
                            self._start(spec.id)
                    for run in (*message.stop, *message.kill):
                        self.end(run, protocol.Ending.STOPPED)
                case protocol.Recorded():
                    self._recorded.set()

    def _give_back(self, run: int) -> None:
        """Return a prefetched run, as a real agent does when the run before it is a long one."""
        self._results[run] = protocol.Ended(run=run, ending=protocol.Ending.STOPPED)
        self._has_reports.set()

    def _start(self, run: int) -> None:
        if run not in self.running and run not in self._results:
            self.running[run] = time.monotonic()
            self._counts["started"] += 1
            self._unsent.append(protocol.Started(run=run))
            self._has_reports.set()
            lasts = self._random.expovariate(1 / self._job_seconds)
            asyncio.get_running_loop().call_later(lasts, self.end, run)

    def end(self, run: int, ending: protocol.Ending = protocol.Ending.EXITED) -> None:
        if began := self.running.pop(run, None):
            code = 0 if ending == protocol.Ending.EXITED else None
            lasted = time.monotonic() - began
            self._results[run] = protocol.Ended(run=run, ending=ending, duration=lasted, exit_code=code)
            self._has_reports.set()

    async def _report(self, socket: ClientConnection) -> None:
        while True:
            await self._has_reports.wait()
            self._has_reports.clear()
            results = list(self._results.values())
            unsent = self._unsent
            self._unsent = []
            if results or unsent:
                self._recorded.clear()
                await socket.send(protocol.encode(protocol.Reports(items=[*unsent, *results])))
                await self._recorded.wait()
                self._counts["start recorded"] += sum(isinstance(it, protocol.Started) for it in unsent)
                for result in results:
                    self._counts[self._results.pop(result.run).ending] += 1

    async def _send_heartbeats(self, socket: ClientConnection, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            await socket.send(
                protocol.encode(protocol.Heartbeat(sent=time.monotonic(), load=len(self.running)))
            )

    async def _report_usage(self) -> None:
        await asyncio.sleep(self._random.uniform(0, LONGEST_SILENCE))
        while True:
            for run, began in self.running.items():
                usage = protocol.Usage(user_cpu=time.monotonic() - began, peak_memory_kb=50_000)
                self._unsent.append(protocol.Progress(run=run, usage=usage))
            self._has_reports.set()
            await asyncio.sleep(LONGEST_SILENCE)


class Fleet:
    """Many agents on one thread. `counts` has the runs started, and the acknowledged results by kind."""

    def __init__(self, url: str, tokens: list[str], job_seconds: float) -> None:
        self.counts: Counter[str] = Counter()
        self.agents = [
            SimulatedAgent(url, token, job_seconds, self.counts, seed) for seed, token in enumerate(tokens)
        ]
        self.loop = uvloop.new_event_loop()

    @property
    def connected(self) -> int:
        return sum(agent.connected for agent in self.agents)

    @property
    def reported(self) -> bool:
        """Whether the server has recorded as many starts as there are cores."""
        return self.counts["start recorded"] >= len(self.agents) * CORES

    def end_a_job_on_each(self) -> None:
        for agent in self.agents:
            self.loop.call_soon_threadsafe(lambda it=agent: it.end(min(it.running, default=0)))

    @contextmanager
    def serving(self) -> Iterator[None]:
        async def serve() -> None:
            async with asyncio.TaskGroup() as tasks:
                for agent in self.agents:
                    tasks.create_task(agent.serve())

        def run() -> None:
            with suppress(asyncio.CancelledError):
                self.loop.run_until_complete(task)

        task = self.loop.create_task(serve())
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self.loop.call_soon_threadsafe(task.cancel)
            thread.join(15)
