"""Seeing an interactive job through: a shell once it starts, then its end and its files."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from typing import Any

from caraway.cli.command_jobs import DID_NOT_FINISH, fetch_files, remove
from caraway.cli.job_status import HELD
from caraway.cli.output import one_line, print_stderr
from caraway.cli.terminal import run_terminal
from caraway.cli.waiting import STOPPED_STATES, wait_for_start, wait_until
from caraway.client.rest import Client
from caraway.client.transport import PoolUnreachable
from caraway.errors import CarawayError, Conflict, NotAllowed
from caraway.language.interactive import END_REASON, roughly
from caraway.protocol.terminals import JOB_HAS_ENDED

SHELL_LEFT = "Its shell was left."
REPORT_SECONDS = 10.0


def require_terminals(client: Client) -> None:
    if not client.pool["allows_terminals"]:
        raise NotAllowed("This pool's admin has turned off terminals in jobs (ENABLE_SSH_TO_JOB).")


def attend(client: Client, job: str, fetch: bool) -> int:
    """Returns the shell's exit code. With `fetch`, the job's outputs are to be brought from the spool."""
    try:
        found = wait_for_start(client, job)
    except PoolUnreachable as error:
        raise PoolUnreachable(f"{error} Job {job} may still be queued: `condor_rm {job}`.") from None
    except (KeyboardInterrupt, SystemExit):
        remove(client, job, "Its command was stopped while it waited")
        print_stderr(f"Job {job} is removed.")
        raise
    if found["state"] == "held" and not found["attributes"]["NumJobStarts"]:
        print_stderr(
            f"ERROR: Job {job} was held, and is now removed: {found['attributes'].get('HoldReason')}"
        )
        remove(client, job, "An interactive job does not wait while it is held")
        return DID_NOT_FINISH
    code = None
    try:
        if found["state"] == "running":
            code = _shell(client, found)
    except (KeyboardInterrupt, SystemExit, OSError):  # its window may have been closed
        with suppress(CarawayError):  # it ends by itself once it has been abandoned
            client.post(f"/jobs/{job}/end", {"reason": "Its command was stopped."})
        raise
    except PoolUnreachable as error:
        raise PoolUnreachable(f"{error} Until job {job} ends, `condor_ssh_to_job {job}` gets in.") from None
    except CarawayError as error:
        print_stderr("" if str(error) == JOB_HAS_ENDED else f"\n{error}")  # its end is told below, with why
        if _goes_on(client, job):
            print_stderr(f"Job {job} goes on for now. `condor_ssh_to_job {job}` gets in again.")
            return DID_NOT_FINISH
    if code is not None:
        client.post(f"/jobs/{job}/end", {"reason": SHELL_LEFT})
    was_left = _await_files(client, job, fetch)
    return code if code is not None and was_left else DID_NOT_FINISH


def _shell(client: Client, found: Any) -> int:
    job = found["id"]
    if sys.stderr.isatty() and (left := _time_left(client, job)):
        length = roughly(left["seconds_left"])
        host = one_line(found["attributes"].get("RemoteHost", ""))
        print_stderr(f"Job {job} has {length} on {host}. Leaving this shell ends it.")
    return run_terminal(client, job, has_pty=sys.stdin.isatty(), shells=[os.environ.get("SHELL", "")])


def _time_left(client: Client, job: str) -> Any:
    """None once the job's run is over, and so its files have been sent."""
    try:
        return client.get(f"/jobs/{job}/time-left")
    except Conflict:
        return None


def _goes_on(client: Client, job: str) -> bool:
    """Whether only the shell was lost. An ending that its machine has begun takes a moment to be reported."""
    deadline = time.monotonic() + REPORT_SECONDS
    while (left := _time_left(client, job)) and not left["end_reason"]:
        if time.monotonic() > deadline:
            return True
        time.sleep(0.1)
    return False


def _await_files(client: Client, job: str, fetch: bool) -> bool:
    """Wait until an ending job's files are in place. Returns whether it ended because its shell was left."""
    found = wait_until(client, job, lambda found: _is_over(client, found))
    ad = found["attributes"]
    if found["state"] == "held":
        print_stderr(one_line(f"ERROR: Job {job} is held: {ad.get('HoldReason')}"))
        return False
    if found["state"] not in STOPPED_STATES:
        print_stderr(f"Job {job} was held and released. `condor_ssh_to_job -auto-retry {job}` gets in again.")
        return False
    reason = ad.get("RemoveReason") or ad.get(END_REASON, "Its own program exited.")
    if reason != SHELL_LEFT:
        print_stderr(
            one_line(f"Job {job} {'was removed' if 'RemoveReason' in ad else 'has ended'}: {reason}")
        )
    if ad["NumJobStarts"]:
        fetch_files(client, job, fetch)
    return bool(reason == SHELL_LEFT)


def _is_over(client: Client, found: Any) -> bool:
    """A job is removed at once, while its machine has yet to send its files."""
    if found["state"] == "removed":
        return not _time_left(client, found["id"])
    was_released = found["state"] == "idle" and found["attributes"].get("LastJobStatus") == HELD
    return was_released or found["state"] in STOPPED_STATES or found["attributes"]["NumJobStarts"] > 1
