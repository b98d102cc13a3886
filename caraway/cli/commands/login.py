"""caraway login and caraway logout"""

from __future__ import annotations

import json
import os
import shlex
import sys
from getpass import getpass
from pathlib import Path

from caraway.cli.flags import Flag, parse
from caraway.cli.launchers import write_commands
from caraway.cli.output import print_stderr, print_stdout
from caraway.client.rest import Client, login_file
from caraway.client.transport import Address
from caraway.errors import BadInput
from caraway.private_files import write_atomically

USAGE = """caraway login [FLAG...] URL
Signs you in to a pool with a token from its account page, and writes a folder of condor_* commands.
It asks for the token, or reads it from standard input."""
FLAGS = (
    Flag("t|oken TOKEN", "Use this token. Others on this machine can see a command line."),
    Flag("a|llow-http", "Allow a plain http:// address that is not on this machine"),
)


def login(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if len(arguments.words) != 1:
        raise BadInput("Give the pool's address, as in `caraway login https://pool.example.org`.")
    address = Address(arguments.words[0])
    allow_http = "allow-http" in arguments
    address.require_privacy(allow_http)
    token = (arguments.value("token") or _ask_for_token(address.url)).strip()
    if not token:
        raise BadInput(f"No token was given. Make one at {address.url}/account/")
    pool = Client(address.url, token, allow_http).pool
    _save(Path(login_file()), {"url": address.url, "token": token, "allow_http": allow_http})
    folder = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "caraway", "bin")
    write_commands(folder)
    print_stdout(f"Signed in to {pool['name']} as {pool['user']}.")
    if str(folder) not in os.get_exec_path():
        print_stdout("For the condor_* commands, run this and add it to your shell's profile:")
        print_stdout(f"  export PATH={shlex.quote(str(folder))}:$PATH")
    if overriding := [name for name in ("CARAWAY_URL", "CARAWAY_TOKEN") if os.environ.get(name)]:
        print_stderr(f"WARNING: this shell's own settings come first. Run `unset {' '.join(overriding)}`.")
    return 0


def logout(argv: list[str]) -> int:
    parse(argv, "caraway logout\nForgets the token that `caraway login` saved.", ())
    Path(login_file()).unlink(missing_ok=True)
    print_stdout("Signed out. The token itself works until you revoke it on the pool's account page.")
    return 0


def _ask_for_token(url: str) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.buffer.readline(4096).decode("utf-8-sig", "replace")
    try:
        return getpass(f"Make a token at {url}/account/ and paste it here: ")
    except EOFError:
        return ""


def _save(path: Path, saved: dict[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(saved).encode())
