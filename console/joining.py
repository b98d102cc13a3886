"""The command that joins a machine, as the pages, the admin site, REST and `caraway add-machine` give it."""

import shlex
from typing import NamedTuple
from urllib.parse import urlsplit

from scheduler.loopback import is_loopback


class JoinCommand(NamedTuple):
    text: str
    warning: str


def join_command(url: str, token: str) -> JoinCommand:
    """For a root shell. The token is no argument, since any job can read a process's command line."""
    parts, words, warning = urlsplit(url), ["caraway", "agent", "--url", url.rstrip("/")], ""
    if is_loopback(parts.hostname or ""):
        warning = "This address works only on the server itself. Elsewhere, put in one that reaches it."
    elif parts.scheme == "http":
        words.append("--allow-http")
        warning = "The address is plain HTTP, so the token and the jobs' files cross the network unencrypted."
    return JoinCommand(f"CARAWAY_AGENT_TOKEN={shlex.quote(token)} {shlex.join(words)}", warning)
