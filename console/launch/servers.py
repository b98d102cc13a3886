"""Private PostgreSQL and Redis servers, from the installed programs, on free loopback ports."""

from __future__ import annotations

import os
import pwd
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psycopg
import redis

from caraway.errors import CarawayError
from console.common.home import Home, write_private
from console.launch.children import Child, wait_for
from console.launch.ports import reserved_port

_ANSWER_SECONDS = 5  # another program may have taken the port, and may never answer


def _find_program(name: str, package: str) -> Path:
    """Look on the PATH, and then where Debian keeps PostgreSQL's server programs, newest version first."""
    versions = sorted(
        Path("/usr/lib/postgresql").glob("*/bin"), key=lambda entry: float(entry.parent.name), reverse=True
    )
    if found := shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *map(str, versions)])):
        return Path(found)
    raise CarawayError(f"--full needs the program {name}. Install it with: apt-get install {package}")


def _postgresql_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _postgresql(home: Home, port: int, cleanup: ExitStack) -> tuple[Child, str]:
    """Make the database if there is none. Return its server, which is not yet started, and its URL."""
    initdb = _find_program("initdb", "postgresql")
    folder = home.postgresql
    password = home.secret("postgresql-password")
    folder.mkdir(mode=0o700, exist_ok=True)
    write_private(folder / "password", password)
    # PostgreSQL refuses to run as root, and its own account may not be allowed through the parent folders.
    # So it reaches its folder through an open descriptor.
    descriptor = os.open(folder, os.O_RDONLY)
    folder_by_fd = f"/proc/self/fd/{descriptor}"
    options: dict[str, Any] = {"pass_fds": [descriptor], "cwd": "/"}
    if os.geteuid() == 0:
        account = _postgresql_account()
        for path in (folder, folder / "password"):
            os.chown(path, account.pw_uid, account.pw_gid)
        options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    if not (folder / "data").exists():
        shutil.rmtree(folder / "new", ignore_errors=True)
        settings = ["--username=caraway", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        command = [
            str(initdb),
            f"--pgdata={folder_by_fd}/new",
            f"--pwfile={folder_by_fd}/password",
            *settings,
        ]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        if done.returncode:
            raise CarawayError(f"initdb failed: {done.stderr.strip()}")
        (folder / "new").rename(folder / "data")
    log = cleanup.enter_context((home.private / "postgresql.log").open("ab"))
    settings = [
        "--listen_addresses=127.0.0.1",
        "--unix_socket_directories=",
        "--max_connections=250",
        "--jit=off",
        "--wal_writer_delay=10ms",  # so that a large transaction's log is mostly written before it commits
    ]
    command = [str(initdb.with_name("postgres")), "-D", f"{folder_by_fd}/data", f"--port={port}", *settings]
    server = Child("PostgreSQL", command, signal.SIGINT, stdout=log, stderr=log, **options)
    return server, f"postgresql://caraway:{password}@127.0.0.1:{port}/postgres"


def _redis(home: Home, port: int, cleanup: ExitStack) -> tuple[Child, str]:
    program = _find_program("redis-server", "redis-server")
    password = home.secret("redis-password")
    settings = home.private / "redis.conf"
    write_private(
        settings, f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\nloglevel warning\n'
    )
    log = cleanup.enter_context((home.private / "redis.log").open("ab"))
    server = Child("Redis", [program, settings], cwd=home.private, stdout=log, stderr=log)
    return server, f"redis://:{password}@127.0.0.1:{port}/0"


def start_servers(home: Home, cleanup: ExitStack) -> list[Child]:
    """Start both, and note their addresses where Django's settings will find them."""
    redis_port, database_port = (cleanup.enter_context(reserved_port()) for _ in range(2))
    broker, redis_url = _redis(home, redis_port, cleanup)
    database, database_url = _postgresql(home, database_port, cleanup)

    def answering() -> bool:
        for server in (broker, database):
            server.keep_alive()
        client = redis.Redis.from_url(redis_url, socket_timeout=_ANSWER_SECONDS)
        with suppress(psycopg.OperationalError, redis.RedisError), client:
            psycopg.connect(database_url, connect_timeout=_ANSWER_SECONDS).close()
            return bool(client.ping())
        return False

    cleanup.callback(database.stop)
    cleanup.callback(broker.stop)
    wait_for(f"PostgreSQL and Redis, whose logs are in {home.private}", answering, 60)
    write_private(home.stack_file, f"DATABASE_URL={database_url}\nREDIS_URL={redis_url}\n")
    return [database, broker]
