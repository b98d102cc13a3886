"""The terminal that `caraway run` gives its command, when it is run in one."""

from __future__ import annotations

import time
from typing import Any

from caraway.cli.commands import tail
from caraway.cli.local_terminal import terminal_type, window_size
from caraway.cli.output import print_stderr
from caraway.cli.terminal import SessionLost, run_terminal
from caraway.cli.waiting import STOPPED_STATES, wait_for_start
from caraway.client.rest import Client
from caraway.client.submission import exit_on_signals
from caraway.errors import Conflict, NotAllowed
from caraway.protocol.interactive import OWN_SESSION

RETRY_SECONDS = 0.5


def submit_lines() -> list[str]:
    """The job is told the size now, since it may start to print before this command has connected."""
    rows, columns = window_size()
    term = terminal_type()
    return [f'+TerminalFromClient = "{term}"', f"+TerminalRows = {rows}", f"+TerminalColumns = {columns}"]


def follow(client: Client, job: str) -> str:
    """Be the terminal of each of the job's runs, until it ends or is held. Returns its state."""
    starts = 0  # as of the last run that was connected to
    while (found := wait_for_start(client, job, starts))["state"] not in STOPPED_STATES:
        if starts:
            tail.announce_restart(client, job)
        try:
            _connect(client, job)
        except Conflict:  # it was stopped or suspended first
            time.sleep(RETRY_SECONDS)
            continue
        except (SessionLost, NotAllowed) as error:
            if _is_same_run(found, client.get(f"/jobs/{job}")):
                print_stderr(
                    f"\nWARNING: {error} The job has no more input. Its output follows, from the start."
                )
                return tail.follow(client, job)
        starts = found["attributes"]["NumJobStarts"]
    # One that ended before this command could connect has still kept what it printed
    return str(found["state"]) if starts else tail.follow(client, job)


def _connect(client: Client, job: str) -> None:
    try:
        run_terminal(client, job, session=OWN_SESSION)
    except OSError:  # the window has been closed
        raise KeyboardInterrupt from None
    finally:
        exit_on_signals()  # the terminal's own handlers are gone


def _is_same_run(before: Any, now: Any) -> bool:
    is_on_machine = now["state"] in ("running", "suspended")
    return is_on_machine and now["attributes"]["NumJobMatches"] == before["attributes"]["NumJobMatches"]
