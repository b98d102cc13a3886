"""`caraway up`: a whole pool on this machine, in the foreground."""

from __future__ import annotations

import argparse
import os
import shlex
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import django
import django.db

from caraway.agent.home import pid_file_in
from caraway.agent.tmpfiles import exempt_from_ageing
from caraway.cli.child_commands import caraway
from caraway.cli.launchers import write_commands
from caraway.client.transport import ALLOW_HTTP, Address
from caraway.errors import CarawayError
from caraway.restarting import RESTART_SIGNAL, PidFile, parse_with_restart, unblock_signals
from console.common.home import Home, write_private
from console.launch.children import Child, LocalAgent, wait_for
from console.launch.file_systems import require_local_database
from console.launch.host_names import EVERYWHERE, allow_hosts

if TYPE_CHECKING:
    from console.launch.preparation import PreparedPool

_second_signal = threading.Event()
_told_to_restart = threading.Event()


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="caraway up", description="Run a pool on this machine.")
    parser.add_argument("--home", type=Path, help="where it keeps its files (CARAWAY_HOME, or ~/.caraway)")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="the port to listen on (%(default)s)")
    parser.add_argument(
        "--apps-port", type=int, help="the port for apps, beyond loopback (the next after --port)"
    )
    parser.add_argument("--config", type=Path, help="a file in HTCondor's configuration syntax, to import")
    parser.add_argument("--full", action="store_true", help="use PostgreSQL, Redis and separate processes")
    return parse_with_restart(parser, argv, "pool")


def main(argv: list[str]) -> NoReturn:
    options = _parse(argv)
    code = 0
    environment = dict(os.environ)  # starting adds to it
    home = Home.choose(options.home)
    try:
        if options.restart:
            if not home.path.exists():
                raise CarawayError(f"There is no pool in {home.path}.")
            _pid_file(home).restart_holder("pool")
        else:
            _run_until_stopped(options, home, environment)
    except KeyboardInterrupt:
        pass
    except (CarawayError, OSError, django.db.OperationalError) as error:
        print(f"caraway up: {error}", file=sys.stderr)
        code = 1
    sys.stdout.flush()
    # Do not wait for threads that are still in a request: no client was told of what they have not committed
    os._exit(code)


def _run_until_stopped(options: argparse.Namespace, home: Home, environment: dict[str, str]) -> None:
    stop_on_signals()
    signal.signal(RESTART_SIGNAL, lambda *_: _told_to_restart.set())
    with ExitStack() as locks:
        pid_file = lock_home(home, options.full, locks)
        try:
            unblock_signals()
            with ExitStack() as cleanup:
                _run(options, home, pid_file, cleanup)
            print("Restarting. Jobs go on.", flush=True)
            pid_file.restart_self(environment)
        except KeyboardInterrupt:
            # During a restart, or after a crash, there is an agent that `_run` has yet to adopt
            if agent_pid := pid_file_in(home.private / "agent").holder():
                os.kill(agent_pid, signal.SIGTERM)


def stop_on_signals() -> None:
    """Have SIGTERM, SIGINT and SIGHUP raise KeyboardInterrupt, once."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    """Begin to stop. A second signal only cuts short the wait for jobs."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: _second_signal.set())
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a terminal that closes sends it twice
    raise KeyboardInterrupt


def _run(options: argparse.Namespace, home: Home, pid_file: PidFile, cleanup: ExitStack) -> None:
    """Run the pool. It returns only for a restart, which leaves the agent running."""
    children: list[Child] = []
    if options.full:
        from console.launch.servers import start_servers

        children += start_servers(home, cleanup)
    local = EVERYWHERE.get(options.host, options.host)
    local = f"[{local}]" if ":" in local else local
    if options.host != "127.0.0.1":
        allow_hosts(options.host)
    django.setup()
    from console.launch import apps_port, services
    from console.launch.preparation import prepare
    from scheduler.models import Machine

    listener = services.listen(options.host, options.port)
    for_apps = apps_port.listen(options.host, listener, options.apps_port)
    url = f"http://{local}:{listener.getsockname()[1]}"
    cleanup.callback(django.db.connections.close_all)  # or SQLite's log would be left beside a wrong database
    pool = prepare(home, options.config)
    database_file = _inode(home.sqlite)
    threads, processes = _start_services(listener, for_apps, cleanup)
    agent = LocalAgent(home.private / "agent", url, pool.agent_token)
    # The agent is stopped first, while the server can still take its jobs' saved work and requeue them
    stopping_jobs = cleanup.enter_context(ExitStack())
    stopping_jobs.callback(agent.stop_after_jobs, lambda: _has_jobs(pool), _second_signal)
    children += [*processes, agent]

    def supervise() -> None:
        if _inode(home.sqlite) != database_file:
            _abort(f"{home.sqlite} was replaced under the running pool. Put it back, and start again.")
        for child in children:
            child.keep_alive()
        for thread in threads:
            if not thread.is_alive():
                raise CarawayError(f"The {thread.name} thread has stopped.")

    def joined() -> bool:
        supervise()
        present = Machine.objects.present().filter(id=pool.machine.id)
        return present.exclude(connection=pool.machine.connection).exists()

    wait_for("this machine's agent to join", joined)
    services.settle_memory()
    _write_environment(home, url, pool)
    print(_welcome(home, url, for_apps, pool), flush=True)
    pid_file.mark_ready()
    while not _told_to_restart.is_set():
        supervise()
        time.sleep(0.5)
    stopping_jobs.pop_all()
    agent.restart()


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _abort(why: str) -> NoReturn:
    """Exit with no clean-up, so that the agent keeps its jobs and SQLite writes nothing to the wrong file."""
    print(f"caraway up: {why}", file=sys.stderr, flush=True)
    os._exit(1)


def _has_jobs(pool: PreparedPool) -> bool:
    try:
        return pool.machine.runs.filter(ended_at=None).exists()
    except django.db.Error:  # assume so: the agent exits anyway once its jobs have stopped
        return True


def _pid_file(home: Home) -> PidFile:
    return PidFile(home.private / "up.lock")


def lock_home(home: Home, full: bool, cleanup: ExitStack) -> PidFile:
    """Take the home for this process, or raise if it is in use or was made for the other stack."""
    if not (full or "DATABASE_URL" in os.environ):
        require_local_database(home)
    pid_file = _pid_file(home)
    if not pid_file.acquire():
        raise CarawayError(f"A pool is already running in {home.path}. Give each its own --home.")
    cleanup.callback(pid_file.release)
    cleanup.callback(os.close, exempt_from_ageing(home.path))
    if full and "DATABASE_URL" in os.environ:
        raise CarawayError("--full starts a database of its own. Leave it out, or unset DATABASE_URL.")
    other_database = home.sqlite if full else home.postgresql / "data"
    if other_database.exists():
        made = "without" if full else "with"
        raise CarawayError(
            f"The pool in {home.path} was made {made} --full. Start it so, or use another --home."
        )
    home.env_file.unlink(missing_ok=True)
    return pid_file


def _start_services(
    listener: socket.socket, for_apps: socket.socket | None, cleanup: ExitStack
) -> tuple[list[threading.Thread], list[Child]]:
    """Start web, workers and beat: as running threads if embedded, or else as processes yet to start."""
    from django.conf import settings

    from console.launch import services
    from scheduler.maintenance import guard

    listeners = [listener, for_apps] if for_apps else [listener]
    if settings.EMBEDDED:
        guard.start(records_progress=True)
        server = services.web_server(for_apps)
        web = services.start_thread("web", server.run, listeners)
        cleanup.callback(web.join, 5)
        cleanup.callback(setattr, server, "should_exit", True)
        wait_for("the web server", lambda: server.started or not web.is_alive())
        return [web, *services.start_workers(), services.start_thread("beat", services.beat)], []
    descriptors = [each.fileno() for each in listeners]
    flags = [f"{flag}={number}" for flag, number in zip(("--fd", "--apps-fd"), descriptors, strict=False)]
    processes = [
        Child("The web process", caraway("web", *flags), pass_fds=descriptors),
        Child("The worker", caraway("worker")),
        Child("The beat", caraway("beat")),
    ]
    for process in processes:
        cleanup.callback(process.stop)
    return [], processes


def _write_environment(home: Home, url: str, pool: PreparedPool) -> None:
    commands = home.path / "bin"
    write_commands(commands)
    values = {
        "CARAWAY_HOME": str(home.path),
        "CARAWAY_URL": url,
        "CARAWAY_TOKEN": pool.admin_token,
        "CARAWAY_ACCESS_POINT": pool.machine.name,
    }
    if not Address(url).is_local:  # --host named one of this machine's own addresses
        values[ALLOW_HTTP] = url
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in values.items()]
    write_private(home.env_file, "".join([*lines, f'export PATH={shlex.quote(str(commands))}:"$PATH"\n']))


def _welcome(home: Home, url: str, for_apps: socket.socket | None, pool: PreparedPool) -> str:
    name = pool.admin.username
    password = (
        f"with the password {pool.password}  (shown this once)"
        if pool.password
        else f"(for a new password, run `caraway changepassword {name} --home {shlex.quote(str(home.path))}`)"
    )
    lines = [
        f"\nCaraway is running at {url}",
        f"  Sign in as {name} {password}",
        f"  For the caraway and condor_* commands, run:  . {shlex.quote(str(home.env_file))}",
        "  Ctrl-C stops it: running jobs get their time to save work, and go back in the queue.",
    ]
    if for_apps:
        lines.insert(1, f"  Apps, such as JupyterLab, are on port {for_apps.getsockname()[1]}")
    if pool.admin.unix_account == "root":
        lines.append(f"Notice: {name}'s jobs run as root. To change that, set the user's Unix account.")
    if pool.standby_notice:
        lines.append(f"Notice: {pool.standby_notice}")
    if pool.ignored:
        lines.append(f"Ignored in the configuration: {', '.join(pool.ignored)}")
    return "\n".join(lines)
