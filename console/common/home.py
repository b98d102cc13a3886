"""The home: the folder in which a pool keeps its own files."""

from __future__ import annotations

import fcntl
import os
import secrets
import shlex
from dataclasses import dataclass
from pathlib import Path

from caraway.private_files import write_atomically

KEPT_IN_BACKUPS = ("secret-key", "admin-token", "agent-token", "agent/instance")
"""Files of the private folder that the database's records depend on."""


def write_private(path: Path, text: str) -> None:
    write_atomically(path, text.encode())


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> Home:
        return cls(Path(os.environ.get("CARAWAY_HOME") or Path.home() / ".caraway").absolute())

    @classmethod
    def choose(cls, given: Path | None) -> Home:
        """The home that --home gives, or else the environment's. Call it before Django reads its settings."""
        if given:
            path = given.expanduser().absolute()
            if path != cls.from_environment().path:
                os.environ.pop("CARAWAY_URL", None)  # as set by another pool's env.sh
            os.environ["CARAWAY_HOME"] = str(path)
        return cls.from_environment()

    @property
    def private(self) -> Path:
        """Database, spool and secrets: out of every job's reach, whatever the mode of the home itself."""
        folder = self.path / "data"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    @property
    def env_file(self) -> Path:
        return self.path / "env.sh"

    def exported(self) -> dict[str, str]:
        """The variables of env.sh. Only `caraway up` writes that."""
        words = shlex.split(self.env_file.read_text()) if self.env_file.exists() else []
        return dict(word.split("=", 1) for word in words if "=" in word)

    def url(self) -> str:
        """The pool's address as the shell has it, or else as `caraway up` last served it. May be empty."""
        return os.environ.get("CARAWAY_URL") or self.exported().get("CARAWAY_URL", "")

    @property
    def sqlite(self) -> Path:
        return self.private / "caraway.sqlite3"

    @property
    def postgresql(self) -> Path:
        return self.private / "postgresql"

    @property
    def stack_file(self) -> Path:
        """Where `caraway up --full` notes the addresses of its PostgreSQL and Redis."""
        return self.private / "stack.env"

    def how_to_start(self, variable: str) -> str:
        """Advice for an admin when the database or Redis that this variable names does not answer."""
        if self.stack_file.exists():
            return "Start the pool with `caraway up --full`, which runs its PostgreSQL and Redis."
        return f"Start it, or correct {variable}."

    def secret(self, name: str) -> str:
        """A random value, made on first use and then kept."""
        path = self.private / name
        if not path.exists():
            # Under a lock, so that processes that start together get the same value
            with (self.private / "secrets.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not path.exists():
                    write_private(path, secrets.token_urlsafe(48))
        return path.read_text()
