"""The terminal that `caraway run` gives its command, when it is run in one."""

from __future__ import annotations

from caraway.cli.commands import tail
from caraway.cli.local_terminal import terminal_type, window_size
from caraway.cli.output import print_stderr
from caraway.cli.terminal import run_terminal
from caraway.cli.waiting import STOPPED_STATES, wait_for_start
from caraway.client.rest import Client
from caraway.client.submission import exit_on_signals
from caraway.client.transport import PoolUnreachable
from caraway.errors import CarawayError, NotAllowed
from caraway.protocol.interactive import OWN_SESSION


def submit_lines() -> list[str]:
    """The job is told the size now, since it may start to print before this command has connected."""
    rows, columns = window_size()
    term = terminal_type()
    return [f'+TerminalFromClient = "{term}"', f"+TerminalRows = {rows}", f"+TerminalColumns = {columns}"]


def follow(client: Client, job: str) -> str:
    """Be the terminal of each of the job's runs, until it ends or is held. Returns its state."""
    starts = 0
    while (found := wait_for_start(client, job, starts))["state"] not in STOPPED_STATES:
        if starts:
            print_stderr(f"WARNING: Job {job} has started again.")
        starts = found["attributes"]["NumJobStarts"]
        try:
            run_terminal(client, job, has_pty=True, session=OWN_SESSION)
        except PoolUnreachable:
            raise
        except NotAllowed as refusal:
            print_stderr(f"WARNING: {refusal} Its output follows, from the start.")
            return tail.follow(client, job)
        except CarawayError:  # the run has ended, and the job's state says how
            pass
        except OSError:  # the window has been closed
            raise KeyboardInterrupt from None
        exit_on_signals()  # the terminal's own handlers are gone
    # One that ended before this command could connect has still kept what it printed
    return str(found["state"]) if starts else tail.follow(client, job)
