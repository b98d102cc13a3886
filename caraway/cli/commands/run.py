"""caraway run"""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys

from caraway.cli import command_jobs, standard_input
from caraway.cli.command_jobs import DID_NOT_FINISH, fetch_files, remove
from caraway.cli.commands.tail import follow
from caraway.cli.flags import Arguments, Flag, parse
from caraway.cli.output import print_stderr
from caraway.client.rest import Client, connect
from caraway.client.transport import PoolUnreachable
from caraway.errors import BadInput

USAGE = """caraway run [FLAG...] -- COMMAND [ARGUMENT...]
Runs the command as a job, shows its output as it comes, and exits with its code.
On an access point it runs in this folder, with this environment. From elsewhere, or with -send, it runs in
a scratch folder, and all that it makes there is brought back.
In a terminal the command has a terminal too, which gets each key. Otherwise input that is piped or redirected
reaches the job as it comes, and Ctrl-C removes the job."""
FLAGS = (*command_jobs.FLAGS, Flag("no|-terminal", "Give it no terminal, even when run in one"))
# Exit codes, as the shell uses them
NOT_FOUND = 127
KILLED = 128  # plus the number of the signal
_SETS_A_STREAM = re.compile(r"\s*(input|output|error|std(in|out|err))\s*=", re.IGNORECASE)


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS, flags_first=True)
    if not arguments.words:
        raise BadInput("Give a command, as in `caraway run -- hostname`.")
    client = connect()
    domain = command_jobs.shared_domain(client, arguments)
    if domain and not command_jobs.is_jobs_own(arguments) and not shutil.which(arguments.words[0]):
        print_stderr(f"ERROR: {arguments.words[0]} is not a program that can be run here.")
        return NOT_FOUND
    has_input = standard_input.is_given()
    lines = ["+InputFromClient = true"] if has_input else []
    if has_terminal := _takes_terminal(client, arguments):
        from caraway.cli import own_terminal

        lines += own_terminal.submit_lines()
    job = command_jobs.queue(client, arguments, domain, lines, os.path.basename(arguments.words[0])[:100])
    if sys.stderr.isatty() and not has_terminal:
        print_stderr(f"Job {job} is queued. If it waits, `condor_q -better-analyze {job}` says why.")
    sender = standard_input.Sender(job)
    try:
        if has_input:
            sender.start()
        state = own_terminal.follow(client, job) if has_terminal else follow(client, job)
        code = _exit_code(client, job, state, fetch=not domain)
    except PoolUnreachable as error:
        message = f"{error} Job {job} goes on: `condor_tail -f {job}` follows it."
        if has_input and not sender.is_done:
            message += " If it needs more of its standard input, it waits until you remove it."
        raise PoolUnreachable(message) from None
    except (KeyboardInterrupt, SystemExit, BrokenPipeError):
        remove(client, job, "caraway run was stopped")
        sender.discard()
        raise
    sender.discard()
    return code


def _takes_terminal(client: Client, arguments: Arguments) -> bool:
    """Only if nothing is redirected, and this is in the foreground, where it may read the keyboard."""
    if "no-terminal" in arguments or any(map(_SETS_A_STREAM.match, arguments.values("append"))):
        return False
    try:
        is_in_front = all(os.tcgetpgrp(stream) == os.getpgrp() for stream in range(3))
    except OSError:
        return False
    return is_in_front and client.pool["allows_terminals"]


def _exit_code(client: Client, job: str, state: str, fetch: bool) -> int:
    """For a job that has stopped: fetch its outputs if asked to, and return this command's exit code."""
    ad = client.get(f"/jobs/{job}")["attributes"]
    if state == "held":  # nobody would be there to see its output after a release
        print_stderr(f"ERROR: Job {job} was held, and is now removed: {ad.get('HoldReason')}")
        remove(client, job, "caraway run does not wait for a held job")
        return DID_NOT_FINISH
    if state == "removed":
        print_stderr(f"ERROR: Job {job} was removed: {ad.get('RemoveReason')}")
        return DID_NOT_FINISH
    if fetch:
        fetch_files(client, job, from_spool=True)
    if error := ad.get("ProcessLimitError"):
        print_stderr(f"WARNING: {error}.")
    if ad["ExitBySignal"]:
        print_stderr(
            f"Job {job} was ended by signal {ad['ExitSignal']} ({signal.strsignal(ad['ExitSignal'])})."
        )
        return KILLED + int(ad["ExitSignal"])
    return int(ad["ExitCode"])
