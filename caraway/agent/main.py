"""`caraway agent`: join this machine to a pool and run its jobs."""

import argparse
import asyncio
import gc
import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvloop

from caraway.agent.accounts import FIRST_SLOT_UID, AccountFinder, describe_accounts
from caraway.agent.agent import Agent
from caraway.agent.home import Connection, Home, pid_file_in
from caraway.agent.scratch import ScratchSpace
from caraway.agent.signals import Signals
from caraway.agent.supervisor.client import SupervisorClient
from caraway.errors import BadInput, CarawayError
from caraway.restarting import parse_with_restart

TOKEN_VARIABLE = "CARAWAY_AGENT_TOKEN"
MOST_THREADS = 512  # made as needed: a slow file server keeps one waiting for each run
SWITCHES = {
    "--allow-root": "take the jobs of users whose Unix account is root",
    "--run-others-as-self": "when not started as root, run everybody's jobs under this account",
    "--allow-http": "allow a plain http:// address that is not on this machine",
}


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="caraway agent", description="Run a pool's jobs on this machine.")
    parser.add_argument("--url", help="the server's address; remembered")
    parser.add_argument("--token", help=f"this machine's token (or set {TOKEN_VARIABLE}); remembered")
    parser.add_argument(
        "--home", type=Path, default=Path("~/.caraway-agent"), help="the agent's own folder (%(default)s)"
    )
    parser.add_argument(
        "--scratch",
        type=Path,
        help="where to make jobs' scratch folders (as root /var/tmp, or else the home)",
    )
    parser.add_argument(
        "--first-uid",
        type=int,
        default=FIRST_SLOT_UID,
        help="first of the uids reserved for owners with no Unix account (%(default)s)",
    )
    for switch, meaning in SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=meaning)
    return parse_with_restart(parser, argv, "agent")


def main(argv: list[str]) -> int:
    options = parse(argv)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s agent: %(message)s")
    try:
        if options.restart:
            pid_file_in(options.home.expanduser()).restart_holder("agent")
            return 0
        if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
            raise CarawayError("The agent needs Linux, with /proc mounted and CONFIG_PROC_CHILDREN.")
        if options.first_uid < 1000:
            raise BadInput("--first-uid must be 1000 or more: lower uids are the system's.")
        home = Home(options.home.expanduser(), options.allow_http)
        home.lock()
        token = options.token or os.environ.get(TOKEN_VARIABLE)
        if options.url or token:
            url = options.url or home.connection().url
            token = token or home.connection().token
            home.save_connection(Connection(url.strip(), token.strip()))
            _restart_without_token(options)
        home.connection()
        os.umask(0o022)
        gc.freeze()  # the modules stay, so no collection need go through them
        uvloop.run(_serve(home, options, Signals()))
    except (CarawayError, OSError) as error:
        print(f"caraway agent: {error}", file=sys.stderr)
        return 1
    return 0


def _restart_without_token(options: argparse.Namespace) -> None:
    """Replace this process with one that has no token in its command line, where any job could read it."""
    arguments = [f"--home={options.home}", f"--first-uid={options.first_uid}"]
    arguments += [f"--scratch={options.scratch}"] if options.scratch else []
    arguments += [switch for switch in SWITCHES if getattr(options, switch[2:].replace("-", "_"))]
    environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
    command = [sys.executable, "-P", "-m", "caraway_entry", "agent", *arguments]
    os.execve(sys.executable, command, environment)


async def _serve(home: Home, options: argparse.Namespace, signals: Signals) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(MOST_THREADS))
    rules = describe_accounts(options.allow_root, options.run_others_as_self)
    default_scratch = Path("/var/tmp") if rules.can_switch else home.path
    supervisor = SupervisorClient(home.agent_number(), home.path)
    in_use = [folder for each in supervisor.inherited.values() if (folder := each.record.get("folder"))]
    space = ScratchSpace(home.path, options.scratch or default_scratch, in_use)
    await Agent(home, AccountFinder(rules, options.first_uid), space, supervisor).serve(signals)
