"""Starting the demo's pool and agents, and deleting them afterwards."""

from __future__ import annotations

import argparse
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import django

from caraway.cli.child_commands import caraway
from caraway.client.rest import Client
from caraway.client.transport import PoolUnreachable
from caraway.errors import CarawayError
from console.common.home import Home, write_private
from console.launch.children import Child, allow_root_if_root, wait_for
from console.launch.demo import load
from console.launch.up import stop_on_signals

ADMIN = "admin"
NODES = ("node1", "node2", "node3")
RESUBMIT_SECONDS = 5


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="caraway demo", description="Run a throwaway pool with sample jobs."
    )
    parser.add_argument("--port", type=int, default=8000, help="the port to listen on (%(default)s)")
    options = parser.parse_args(argv)
    stop_on_signals()
    try:
        with ExitStack() as cleanup:
            _run(options.port, cleanup)
    except KeyboardInterrupt:
        return 0
    except (CarawayError, OSError) as error:
        print(f"caraway demo: {error}", file=sys.stderr)
    return 1


def _run(port: int, cleanup: ExitStack) -> None:
    home = Home(Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="caraway-demo-"))))
    home.path.chmod(0o711)
    _clear_pool_variables()
    os.environ["CARAWAY_HOME"] = str(home.path)
    password = secrets.token_urlsafe(9)
    print("Starting a pool of four machines...", flush=True)
    tokens = _populate(home, password)
    url = _start_server(home, port, cleanup)
    for name in NODES:
        flags = [f"--url={url}", f"--home={home.path / name}", *allow_root_if_root()]
        token = {"CARAWAY_AGENT_TOKEN": tokens[name]}
        agent = Child(name, caraway("agent", *flags), env=os.environ | token, stderr=subprocess.DEVNULL)
        cleanup.callback(agent.stop)
        agent.keep_alive()
    clients = {name: Client(url, tokens[name]) for name in (ADMIN, *load.USERS)}
    wait_for("the machines to join", lambda: _all_online(clients[ADMIN]))
    load.submit_all(clients)
    print(_welcome(home, url, password), flush=True)
    while True:
        time.sleep(RESUBMIT_SECONDS)
        try:
            load.resubmit_finished(clients)
        except PoolUnreachable:
            raise
        except CarawayError as error:  # a visitor may have disabled a user, or changed the rules
            print(f"No more sample jobs for now: {error}", flush=True)


def _clear_pool_variables() -> None:
    """Unset the variables that point to a real pool, which the demo would otherwise fill with samples."""
    for name in list(os.environ):
        if name.startswith("CARAWAY_") or name in ("DATABASE_URL", "REDIS_URL"):
            del os.environ[name]


def _populate(home: Home, password: str) -> dict[str, str]:
    """Make the users and the machines, and return the token of each."""
    django.setup()
    from django.contrib.auth.hashers import make_password
    from django.core.management import call_command
    from django.db import connections

    from caraway.agent.accounts import own_name
    from scheduler.execution.registration import enrol
    from scheduler.models import Token, User

    call_command("migrate", verbosity=0, skip_checks=True)
    shared = {"password": make_password(password), "unix_account": own_name()}
    tokens = {name: enrol(name)[1] for name in NODES}
    for name in (ADMIN, *load.USERS):
        user = User.objects.create(username=name, is_superuser=name == ADMIN, **shared)
        tokens[name] = Token.objects.issue(user=user, name="demo")[1]
    write_private(home.private / "agent-token", enrol("login", is_access_point=True)[1])
    connections.close_all()
    return tokens


def _start_server(home: Home, port: int, cleanup: ExitStack) -> str:
    command = caraway("up", f"--port={port}", f"--config={load.FILES / 'pool.conf'}")
    server = Child("The pool", command, stdout=subprocess.DEVNULL)
    cleanup.callback(server.stop)
    server.keep_alive()
    wait_for("the pool to start", lambda: home.env_file.exists() or not server.alive)
    if not server.alive:
        raise CarawayError("The pool did not start.")
    values = home.exported()
    return values["CARAWAY_URL"]


def _all_online(client: Client) -> bool:
    return all(machine["status"] == "online" for machine in client.get("/machines")["machines"])


def _welcome(home: Home, url: str, password: str) -> str:
    return (
        f"\nThe demo is running at {url}\n"
        f"  Sign in as {ADMIN} with the password {password}\n"
        f"  The plain users have that password too: {', '.join(load.USERS)}\n"
        f"  For the caraway and condor_* commands, run:  . {shlex.quote(str(home.env_file))}\n"
        "  Ctrl-C stops it, and deletes everything in it."
    )
