"""Waiting for a job to start or to end, and saying meanwhile why it has not."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

from caraway.cli.output import one_line, print_stderr
from caraway.client.rest import Client
from caraway.client.transport import OUTAGE_SECONDS, PoolUnreachable
from caraway.errors import Conflict

STOPPED_STATES = ("completed", "removed", "held")
QUIET_SECONDS = 0.7  # a job that starts sooner needs no explanation
WHY_SECONDS = 3.0


def _polls(client: Client, job: str) -> Iterator[Any]:
    """The job as it is, often at first and then once a second. It rides out an outage of the server."""
    began = answered_at = time.monotonic()
    while True:
        try:
            found = client.get(f"/jobs/{job}")
        except PoolUnreachable:
            if time.monotonic() - answered_at > OUTAGE_SECONDS:
                raise
        else:
            yield found
            answered_at = time.monotonic()
        time.sleep(min(0.02 + (time.monotonic() - began) / 10, 1))


def wait_until(client: Client, job: str, is_done: Callable[[Any], bool]) -> Any:
    """The job, once `is_done` is true of it. Each new cause of its waiting is printed."""
    ask_at = time.monotonic() + QUIET_SECONDS
    shown: object = None
    for found in _polls(client, job):
        if is_done(found):
            break
        if time.monotonic() >= ask_at:
            ask_at = time.monotonic() + WHY_SECONDS
            cause, sentence = _why(client, found)
            if cause and cause != shown:
                shown = cause
                print_stderr(one_line(f"Job {job} is waiting. {sentence}"))
    return found


def wait_for_start(client: Client, job: str, earlier_starts: int = 0) -> Any:
    """The job, once its program has started anew or it is completed, removed or held."""

    def is_done(found: Any) -> bool:
        has_started = found["state"] == "running" and found["attributes"]["NumJobStarts"] > earlier_starts
        return has_started or found["state"] in STOPPED_STATES

    return wait_until(client, job, is_done)


def _why(client: Client, found: Any) -> tuple[str, str]:
    """A key that stays while the cause does, and a sentence."""
    ad = found["attributes"]
    if step := ad.get("SetupStep") or ad.get("TransferError"):
        return step, f"{step.rstrip('.')}."
    if found["state"] not in ("idle", "deferred"):
        return "", ""
    try:
        why = client.get(f"/jobs/{found['id']}/why")
    except (Conflict, PoolUnreachable):
        return "", ""
    advice = " It cannot start as things are: Ctrl-C removes it." if why["hopeless"] else ""
    return f"{why['cause']} {why['subject']}", why["sentence"] + advice
