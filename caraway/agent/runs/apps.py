"""What a run that is an app needs: its folders and variables, and word of when it is ready."""

import asyncio
import errno
import os
import socket

from caraway.agent.failures import RunFailure, failing_as
from caraway.agent.files import new_files
from caraway.agent.installed_apps import find_program
from caraway.agent.outbox import Outbox
from caraway.agent.runs.live_run import Run
from caraway.agent.scratch import TEMPORARY_VARIABLES
from caraway.protocol import DEFAULT_PATH, Blame
from caraway.protocol.apps import FOLDER, SOCKET, Listens
from caraway.protocol.environment_file import SENT_FOLDER
from caraway.protocol.hold_codes import HoldCode

FIRST_POLL_SECONDS = 0.01
LAST_POLL_SECONDS = 0.5


def home_of(run: Run) -> str:
    """The folder of an app that is to run in its owner's home. It blocks, and raises RunFailure."""
    assert run.account
    home = run.account.home
    if not home or run.account.name != run.spec.account:
        reason = "This machine does not run the job under its owner's account, so it has no home folder."
        raise RunFailure(reason, HoldCode.IwdError, errno.ENOENT, Blame.UNSURE)
    what = f"Cannot use the home folder '{home}'. Start the app in a new folder instead"
    with failing_as(HoldCode.IwdError, what, Blame.UNSURE), run.account.acting():
        os.close(os.open(home, os.O_RDONLY | os.O_DIRECTORY))
    return home


def prepare(run: Run) -> None:
    """Make the app's folders and set its variables, once its inputs are there. It blocks."""
    app = run.spec.app
    assert app and run.account and run.folder
    folder = f"{run.folder}/{FOLDER}"
    with failing_as(HoldCode.FailedToCreateProcess, "Cannot make the app's folder"), run.account.acting():
        os.makedirs(f"{folder}/tmp", exist_ok=True)
    variables = {"HOME": run.directory, "PATH": DEFAULT_PATH, "SHELL": _shell(), "LANG": "C.UTF-8"}
    # A slot's uid has no name, and Python's getpass.getuser() fails without one
    variables |= dict.fromkeys(("USER", "LOGNAME"), run.spec.account or run.spec.owner)
    variables |= dict.fromkeys(TEMPORARY_VARIABLES, f"{folder}/tmp")
    if not app.runs_in_home:
        variables |= {"XDG_CACHE_HOME": f"{folder}/cache"}
    if program := app.program and find_program(app.program):
        variables["PATH"] = f"{os.path.dirname(program)}:{DEFAULT_PATH}"
    if app.listens is Listens.PORT:
        app.port = _free_port()
        variables["APP_PORT"] = str(app.port)
    if run.image:  # which has its own programs
        del variables["PATH"], variables["SHELL"]
    run.spec.environment = variables | run.spec.environment | {"APP_FOLDER": folder}
    if run.files:  # unchanged inputs come back too, so that the next job can start from this one alone
        run.files.before = {}
        new_files.leave_out(run.files.before, [SENT_FOLDER])


def _shell() -> str:
    return "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


async def report_when_ready(run: Run, outbox: Outbox) -> None:
    """Tell the server once the app takes connections."""
    seconds = FIRST_POLL_SECONDS
    while run.started_at is None or not await asyncio.to_thread(_is_listening, run):
        await asyncio.sleep(seconds)
        seconds = min(seconds * 1.1, LAST_POLL_SECONDS)
    assert run.spec.app
    run.app_is_ready = True
    outbox.app_is_ready(run.spec.id, run.spec.app.port)


def _is_listening(run: Run) -> bool:
    app = run.spec.app
    assert app and run.account
    if app.listens is Listens.PORT:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", app.port)) == 0
    with run.account.acting():
        return app.listens is Listens.NOWHERE or os.path.exists(f"{run.folder}/{SOCKET}")
