"""caraway shell"""

from __future__ import annotations

from caraway.cli import command_jobs, interactive_jobs
from caraway.cli.flags import Flag, parse
from caraway.client.rest import connect
from caraway.errors import BadInput
from caraway.language.interactive import TIME_LIMIT, WAITING_SCRIPT, parse_duration
from caraway.language.submit.interactive import DEFAULTS, MARKS

USAGE = """caraway shell [FLAG...]
Gets a slot and opens a shell on it. While it waits it says why, and Ctrl-C removes the job. Leaving the shell
ends the job. On an access point the shell is in this folder, with this environment. From elsewhere, or with
-send, it is in a scratch folder, and all that you make there is brought back."""
FLAGS = (*command_jobs.FLAGS, Flag("t|ime LENGTH", "How long it may run, such as 90m or 2h"))


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if arguments.words:
        raise BadInput("caraway shell takes no command. `caraway run -- COMMAND` runs one.")
    lines = [*DEFAULTS, *MARKS]
    if (length := arguments.value("time")) is not None:
        lines.append(f"+{TIME_LIMIT} = {parse_duration(length)}")
    client = connect()
    interactive_jobs.require_terminals(client)
    arguments.words = ["/bin/sh", "-c", WAITING_SCRIPT]
    domain = command_jobs.shared_domain(client, arguments)
    job = command_jobs.queue(client, arguments, domain, lines, usual_name="shell")
    return interactive_jobs.attend(client, job, fetch=not domain)
