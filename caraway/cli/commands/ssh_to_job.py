"""condor_ssh_to_job"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from functools import partial

from caraway.cli.flags import Arguments, Flag, parse
from caraway.cli.output import one_line, print_stderr
from caraway.cli.selection import POOL_FLAGS, client_for, is_job_id, one_job
from caraway.client.rest import Client
from caraway.errors import BadInput, CarawayError, Conflict

USAGE = """condor_ssh_to_job [FLAG...] CLUSTER[.PROC] [COMMAND...]
Opens a shell inside your running job, or runs a command there and exits with its code."""
FLAGS = (
    Flag("a|uto-retry", "Wait for a job that is not running yet"),
    Flag("r|emove-on-interrupt", "Remove the job if this command is interrupted"),
    Flag("t,tt", "Give the command a terminal, as vim and top need"),
    Flag("T", "Give the shell no terminal"),
    Flag("sh|ells LIST", "Try these shells, with commas between, in place of $SHELL"),
    *POOL_FLAGS,
    Flag("x", "Accepted; there is no X11 forwarding"),
    Flag("k|eygen-options OPTIONS", "Accepted; no key is made"),
    Flag("s|sh COMMAND", "Refused, since no ssh is involved"),
    Flag("X", "Refused"),
)
REFUSED = {
    "ssh": "No ssh is involved. Copy files with `rsync -e condor_ssh_to_job 5.0:FILE .`, "
    "and reach a port with `caraway forward`.",
    "X": "There is no X11 forwarding.",
}
SESSION_LOST = 255  # as with ssh
LONGEST_COMMAND = 100_000
LONGEST_PAUSE = 2.0
_WILL_RUN = ("idle", "running", "suspended")


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS, flags_first=True)
    for flag, advice in REFUSED.items():
        if flag in arguments:
            raise BadInput(f"-{flag} is not supported. {advice}")
    if not arguments.words or not is_job_id(arguments.words[0]):
        if is_job_id(name := arguments.value("name") or ""):
            raise BadInput(
                f"-n is short for -name, as in HTCondor, so {name} was taken for the name of a queue. "
                "To give the command no input, as `ssh -n` does, add `< /dev/null`."
            )
        raise BadInput("Name one job, such as 5.0.")
    job = one_job(arguments.words[0])
    command = _command(arguments.words[1:])
    client = client_for(arguments)

    from caraway.cli.terminal import Interrupted, SessionLost

    try:
        return _enter(client, job, command, arguments)
    except SessionLost as error:
        print_stderr(f"ERROR: {error}")
        return SESSION_LOST
    except KeyboardInterrupt as interruption:
        if "remove-on-interrupt" in arguments:
            client.post("/jobs/actions/remove", {"ids": [job], "reason": "condor_ssh_to_job was interrupted"})
        if isinstance(interruption, Interrupted):
            return interruption.exit_code
        raise


def _command(words: list[str]) -> str:
    """As with ssh, the words make one line for a shell."""
    command = " ".join(words[1:] if words[:1] == ["--"] else words)
    if len(os.fsencode(command)) > LONGEST_COMMAND:
        raise BadInput(f"The command is longer than {LONGEST_COMMAND:,} bytes. Send it as input to `sh`.")
    try:
        command.encode()
    except UnicodeError:
        raise BadInput("The command is not valid UTF-8.") from None
    return command


def _show_warning(client: Client, job: str) -> None:
    """A job's warning of its end goes only to the terminals that are open at the time."""
    with suppress(CarawayError):  # it has no limit, or else entering it will say what is wrong
        if warning := client.get(f"/jobs/{job}/time-left")["warning"]:
            print_stderr(one_line(warning))


def _enter(client: Client, job: str, command: str, arguments: Arguments) -> int:
    from caraway.cli.terminal import run_terminal

    has_pty = "T" not in arguments and ("t" in arguments or (not command and os.isatty(0)))
    shells = [name for name in (arguments.value("shells") or os.environ.get("SHELL", "")).split(",") if name]
    attempt = partial(
        run_terminal, client, job, command, has_pty=has_pty, shells=shells, greets=has_pty and not command
    )
    if has_pty:
        _show_warning(client, job)
    pause = 0.0
    while True:
        try:
            return attempt()
        except Conflict as refusal:
            if "auto-retry" not in arguments or client.get(f"/jobs/{job}")["state"] not in _WILL_RUN:
                raise
            if not pause:
                print_stderr(f"{refusal} Waiting for it.")
        pause = min(pause * 1.3 + 0.1, LONGEST_PAUSE)
        time.sleep(pause)
