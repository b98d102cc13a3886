"""The console over 100,000 queued and 1,000,000 finished jobs, and over a tenth of them.

    python -m benchmarks.console [--pools caraway,caraway-full] [--scale 0.1]

Each row shows its goal, and the exit status is 1 if any is missed. It needs chromium-headless-shell.
"""

from __future__ import annotations

import argparse
import http.client
import json
import math
import shutil
import statistics
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, cast
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import sync_playwright
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.typing import Origin

from benchmarks.measurements import exit_on_sigterm
from benchmarks.pools import CarawayPool, running, until

QUEUED = 100_000
FINISHED = 1_000_000
TRIVIAL_JOBS = 2000
TRIES = 20
ROUNDS = 5
OPEN_PAGES = 50
ORIGINALS = ("", "requirements = TARGET.NoSuchFeature =?= true", "hold = true")  # jobs 1.0, 2.0 and 3.0


Row = tuple[str, str, str, bool]
"""What was measured, the figures, the goal, and whether it was met."""


class Call(NamedTuple):
    address: str
    body: dict[str, Any] | None = None
    as_user: bool = False


@dataclass
class Console:
    pool: CarawayPool
    sessions: list[str]
    """The admin's, and then the users'. The first user owns the largest submission."""
    largest: dict[str, Any]

    def milliseconds(self, call: Call, tries: int) -> list[float]:
        """How long each try of the call took."""
        connection = http.client.HTTPConnection(urlsplit(self.pool.url).netloc)
        taken = []
        headers = {"Cookie": f"sessionid={self.sessions[call.as_user]}"}
        if call.address.startswith("/api/"):
            headers = {"Authorization": f"Bearer {self.pool.token}", "Content-Type": "application/json"}
        method, body = ("GET", None) if call.body is None else ("POST", json.dumps(call.body))
        for _ in range(tries + 1):
            began = time.perf_counter()
            connection.request(method, call.address, body, headers)
            answer = connection.getresponse()
            text = answer.read()
            taken.append((time.perf_counter() - began) * 1000)
            assert answer.status == 200, f"{call.address}: {answer.status} {text[:200]!r}"
            if b'id="scan"' in text:  # it did not finish in one step
                taken[-1] = math.inf
        connection.close()
        return taken[1:]  # the first compiles templates

    def calls(self) -> dict[str, Call]:
        key = self.largest["id"]
        job = f"{self.largest['cluster']}.7"
        days_ago = time.strftime("%Y-%m-%dT%H:%M", time.gmtime(time.time() - 4 * 86400))
        listing = {"columns": ["JobStatus", "Owner", "Cmd"], "limit": 100}
        return {
            "overview": Call("/"),
            "overview, as a user": Call("/", as_user=True),
            "submissions": Call("/submissions/"),
            "submissions that failed": Call("/submissions/?show=failed"),
            "largest submission": Call(f"/submissions/{key}/"),
            "its held jobs": Call(f"/submissions/{key}/?state=held"),
            "jobs": Call("/jobs/"),
            "jobs in the queue": Call("/jobs/?state=queue"),
            "jobs in history": Call("/jobs/?state=history"),
            "jobs that failed": Call("/jobs/?state=failed"),
            "one user's queue": Call("/jobs/?state=queue&owner=user3"),
            "one user's history": Call("/jobs/?state=history&owner=user3"),
            "jobs by time": Call(f"/jobs/?until={days_ago}"),
            "an idle job": Call(f"/jobs/{job}/"),
            "a held job": Call("/jobs/3.0/"),
            "a finished job": Call("/jobs/1.0/"),
            "a job's attributes": Call(f"/jobs/{job}/attributes/"),
            "machines": Call("/machines/"),
            "slots": Call("/slots/"),
            "search for a job's cluster": Call("/search/?q=12"),
            "REST submissions": Call("/api/v1/submissions"),
            "REST queue": Call("/api/v1/jobs/query", listing),
            "REST history": Call("/api/v1/jobs/query", listing | {"scope": "history"}),
            "REST events": Call("/api/v1/jobs/1.0/events"),
            "REST machines": Call("/api/v1/machines"),
        }


def fill(pool: CarawayPool, scale: float) -> Console:
    for line in ORIGINALS:
        pool.api("POST", "/submissions", {"description": f"executable = /bin/true\n{line}\nqueue"})
    until(lambda: pool.rows("condor_history", "1.0", "-af", "ExitCode"))
    queued, finished = round(QUEUED * scale), round(FINISHED * scale)
    sessions = pool.run(sys.executable, "-m", "benchmarks.bulk_data", queued, finished, timeout=900).stdout
    (largest,) = pool.api("GET", "/submissions?limit=1")[1]["submissions"]
    pool.run("condor_reschedule")
    until(lambda: "pending" not in str(pool.api("GET", f"/submissions/{largest['id']}/why")[1]), 300, 0.5)
    return Console(pool, sessions.split(), largest)


def percentile_95(values: list[float]) -> float:
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def state_on_screen(console: Console) -> float:
    """Milliseconds from the call that holds or releases a job until its page in Chromium shows that."""
    shown = """word => {
        window.shownAt = null;
        new MutationObserver((_, observer) => {
            if (document.querySelector("#state").textContent.trim() !== word) return;
            window.shownAt = Date.now();
            observer.disconnect();
        }).observe(document.body, {subtree: true, childList: true, characterData: true});
    }"""
    pool = console.pool
    delays = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell")).new_page()
        page.context.add_cookies([{"name": "sessionid", "value": console.sessions[0], "url": pool.url}])
        page.goto(f"{pool.url}/jobs/2.0/")
        page.wait_for_selector("[data-live=on]")
        for action, word in [("hold", "Held"), ("release", "Idle")] * (TRIES // 2):
            time.sleep(0.4)
            page.evaluate(shown, word)
            began = time.time() * 1000
            pool.api("POST", f"/jobs/2.0/{action}", {})
            delays.append(until(lambda: page.evaluate("window.shownAt"), 30, 0.1) - began)
    return percentile_95(delays)


@contextmanager
def pages_open(console: Console) -> Iterator[None]:
    """Hold WebSockets open as browsers do: ten users, with five pages each."""
    addresses = ("/", "/submissions/", "/jobs/", "/jobs/?state=queue", "/machines/")
    url = console.pool.url

    def listen(socket: Any) -> None:
        with suppress(ConnectionClosed):
            while True:
                socket.recv()

    with ExitStack() as sockets:
        for number in range(OPEN_PAGES):
            user, page = divmod(number, len(addresses))
            cookie = {"Cookie": f"sessionid={console.sessions[user]}"}
            address = f"ws{url.removeprefix('http')}/live{addresses[page]}"
            socket = sockets.enter_context(
                connect(address, origin=Origin(url), additional_headers=cookie, proxy=None)
            )
            assert socket.recv(60)
            threading.Thread(target=listen, args=[socket], daemon=True).start()
        yield


def jobs_a_second(pool: CarawayPool, count: int) -> float:
    began = time.monotonic()
    key = pool.api("POST", "/submissions", {"description": f"executable = /bin/true\nqueue {count}"})[1]["id"]
    until(lambda: pool.api("GET", f"/submissions/{key}/wait")[1]["totals"]["completed"] == count, 900)
    return count / (time.monotonic() - began)


def pages(whole: Console, tenth: Console) -> Iterator[Row]:
    """Time each page. The two pools alternate, so that other load on the machine affects both."""
    taken = defaultdict[tuple[str, bool], list[float]](list)
    for _ in range(ROUNDS):
        for name in whole.calls():
            for console in (whole, tenth):
                taken[name, console is whole] += console.milliseconds(console.calls()[name], TRIES)
    for name in whole.calls():
        large, small = percentile_95(taken[name, True]), percentile_95(taken[name, False])
        figures = f"{large:.0f} ms, {large / small:.1f}x a tenth's"
        yield name, figures, "150 ms, 2x", large <= min(150, 2 * small)


def throughput(console: Console, count: int) -> Row:
    """Alternate runs with and without open pages, so that other load on the machine affects both."""
    without = [jobs_a_second(console.pool, count)]
    with_pages = []
    for _ in range(ROUNDS):
        with pages_open(console):
            with_pages.append(jobs_a_second(console.pool, count))
        without.append(jobs_a_second(console.pool, count))
    alone = statistics.harmonic_mean(without)
    watched = statistics.harmonic_mean(with_pages)
    figures = f"{watched:.0f} of {alone:.0f} jobs/s, {watched / alone:.0%}"
    return f"throughput with {OPEN_PAGES} pages open", figures, "80%", watched >= 0.8 * alone


def measure(pool: CarawayPool, scale: float) -> Iterator[Row]:
    console = fill(pool, scale)
    with running(pool.kind) as smaller:
        yield from pages(console, fill(cast(CarawayPool, smaller), scale / 10))
    scans = {"constraint": "Shard < 0 || RequestCpus > 64", "q": "nowhere", "sort": "Shard"}
    for name, value in scans.items():
        call = Call(f"/jobs/?{urlencode({'state': 'queue', name: value})}")
        worst = max(console.milliseconds(call, ROUNDS))
        yield f"scan of the queue: {name}", f"{worst:.0f} ms", "1,000 ms", worst <= 1000
    delay = state_on_screen(console)
    yield "a change of state on screen", f"{delay:.0f} ms", "250 ms", delay <= 250
    yield throughput(console, max(round(TRIVIAL_JOBS * scale), 50))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pools", default="caraway,caraway-full")
    parser.add_argument("--scale", type=float, default=1, help="multiply the numbers of jobs by this")
    options = parser.parse_args()
    missed = 0
    exit_on_sigterm()
    for kind in options.pools.split(","):
        print(f"{kind:34}{'95th percentile':>28}{'goal':>14}")
        with running(kind) as pool:
            for name, figures, goal, met in measure(cast(CarawayPool, pool), options.scale):
                print(f"{name:34}{figures:>28}{goal:>14}{'' if met else '  MISSED'}", flush=True)
                missed += not met
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
