"""Inviting a machine, as the pages, the admin site, REST and `caraway add-machine` do."""

import shlex
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.http import HttpRequest

from caraway.loopback import is_loopback
from scheduler import signals
from scheduler.execution.registration import enrol


class JoinCommand(NamedTuple):
    text: str
    warning: str


def join_command(url: str, token: str) -> JoinCommand:
    """The command that starts a machine's agent, for a root shell.

    The token goes in the environment, since any job can read a process's arguments.
    """
    parts = urlsplit(url)
    words = ["caraway", "agent", "--url", url.rstrip("/")]
    warning = ""
    if is_loopback(parts.hostname or ""):
        warning = "This address works only on the server itself. Elsewhere, put in one that reaches it."
    elif parts.scheme == "http":
        words.append("--allow-http")
        warning = "The address is plain HTTP, so the token and the jobs' files cross the network unencrypted."
    return JoinCommand(f"CARAWAY_AGENT_TOKEN={shlex.quote(token)} {shlex.join(words)}", warning)


def invite(request: HttpRequest, name: str, **fields: Any) -> dict[str, str]:
    """Add a machine, whose agent is to connect to the address that this request came to."""
    machine, secret = enrol(name, **fields)
    signals.announce(signals.MACHINES)
    command, warning = join_command(request.build_absolute_uri("/"), secret)
    return {"name": machine.name, "token": secret, "command": command, "warning": warning}
