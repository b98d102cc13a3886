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
from console.home import Home, write_private
from console.launch.children import Child, wait_for
from console.launch.ports import reserved_port

_ANSWER_SECONDS = 5  # another program may have taken the port, and may never answer


def _program(name: str, package: str) -> Path:
    """Debian keeps PostgreSQL's server programs off the PATH."""
    versions = sorted(
        Path("/usr/lib/postgresql").glob("*/bin"), key=lambda it: float(it.parent.name), reverse=True
    )
    if found := shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *map(str, versions)])):
        return Path(found)
    raise CarawayError(f"--full needs the program {name}. Install it with: apt-get install {package}")


def _postgresql(home: Home, port: int, closing: ExitStack) -> tuple[Child, str]:
    initdb = _program("initdb", "postgresql")
    folder, password = home.postgresql, home.secret("postgresql-password")
    folder.mkdir(mode=0o700, exist_ok=True)
    write_private(folder / "password", password)
    # It refuses to run as root, and its own account may be unable to pass through the folders above this one
    descriptor = os.open(folder, os.O_RDONLY)
    reached = f"/proc/self/fd/{descriptor}"
    options: dict[str, Any] = {"pass_fds": [descriptor], "cwd": "/"}
    if os.geteuid() == 0:
        account = next((it for it in pwd.getpwall() if it.pw_name == "postgres"), None) or pwd.getpwnam(
            "nobody"
        )
        for path in (folder, folder / "password"):
            os.chown(path, account.pw_uid, account.pw_gid)
        options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    if not (folder / "data").exists():
        shutil.rmtree(folder / "new", ignore_errors=True)
        settings = ["--username=caraway", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        command = [str(initdb), f"--pgdata={reached}/new", f"--pwfile={reached}/password", *settings]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        if done.returncode:
            raise CarawayError(f"initdb failed: {done.stderr.strip()}")
        (folder / "new").rename(folder / "data")
    log = closing.enter_context((home.private / "postgresql.log").open("ab"))
    settings = [
        "--listen_addresses=127.0.0.1",
        "--unix_socket_directories=",
        "--max_connections=250",
        "--jit=off",
        "--wal_writer_delay=10ms",  # so that a large transaction's log is mostly written before it commits
    ]
    command = [str(initdb.with_name("postgres")), "-D", f"{reached}/data", f"--port={port}", *settings]
    server = Child("PostgreSQL", command, signal.SIGINT, stdout=log, stderr=log, **options)
    return server, f"postgresql://caraway:{password}@127.0.0.1:{port}/postgres"


def _redis(home: Home, port: int, closing: ExitStack) -> tuple[Child, str]:
    program, password = _program("redis-server", "redis-server"), home.secret("redis-password")
    settings = home.private / "redis.conf"
    write_private(
        settings, f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\nloglevel warning\n'
    )
    log = closing.enter_context((home.private / "redis.log").open("ab"))
    server = Child("Redis", [program, settings], cwd=home.private, stdout=log, stderr=log)
    return server, f"redis://:{password}@127.0.0.1:{port}/0"


def start_servers(home: Home, closing: ExitStack) -> list[Child]:
    """Start both, and note their addresses where Django's settings will find them."""
    redis_port, database_port = (closing.enter_context(reserved_port()) for _ in range(2))
    cache, redis_url = _redis(home, redis_port, closing)
    database, database_url = _postgresql(home, database_port, closing)

    def answering() -> bool:
        for server in (cache, database):
            server.keep_alive()
        client = redis.Redis.from_url(redis_url, socket_timeout=_ANSWER_SECONDS)
        with suppress(psycopg.OperationalError, redis.RedisError), client:
            psycopg.connect(database_url, connect_timeout=_ANSWER_SECONDS).close()
            return bool(client.ping())
        return False

    closing.callback(database.stop)
    closing.callback(cache.stop)
    wait_for(f"PostgreSQL and Redis, whose logs are in {home.private}", answering, 60)
    write_private(home.stack_file, f"DATABASE_URL={database_url}\nREDIS_URL={redis_url}\n")
    return [database, cache]
