"""The agent's own folder: its server and token, its identity, and the lock that keeps it to one agent."""

import secrets
import zlib
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from caraway.agent.membership import Membership
from caraway.agent.tmpfiles import exempt_from_ageing
from caraway.errors import BadInput, Conflict
from caraway.loopback import is_loopback
from caraway.private_files import remove_drafts, write_atomically
from caraway.restarting import PidFile


class Connection(msgspec.Struct):
    """The server's address and this machine's token, as saved in connection.json."""

    url: str
    token: str

    @property
    def is_loopback(self) -> bool:
        return is_loopback(urlsplit(self.url).hostname or "")

    def check(self, allow_http: bool) -> None:
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise BadInput(f"{self.url!r} is not a server's address, such as https://caraway.example.org")
        if not (self.token.isascii() and self.token.isprintable()):
            raise BadInput("The token holds characters that no token has. Copy it again.")
        if parts.scheme == "http" and not (self.is_loopback or allow_http):
            raise BadInput(
                f"{self.url} is plain HTTP, so anyone on the network could read the token and run programs "
                "here. Use https, or pass --allow-http."
            )


def pid_file_in(home: Path) -> PidFile:
    return PidFile(home / "agent.pid")


class Home:
    def __init__(self, path: Path, allow_http: bool = False) -> None:
        self.path = path.resolve()
        self.allow_http = allow_http
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.membership = Membership(self.path / "pool.json")
        self.pid_file = pid_file_in(self.path)

    def lock(self) -> None:
        """Take the folder for this process until it ends. Raises Conflict if another agent has it."""
        if not self.pid_file.acquire():
            pid = self.pid_file.holder()
            raise Conflict(f"An agent (pid {pid}) already runs in {self.path}. Give each its own --home.")
        remove_drafts(self.path)
        exempt_from_ageing(self.path)

    def instance(self) -> str:
        """A random id, made once, by which the server tells a restart from a second agent on one token."""
        file = self.path / "instance"
        if not file.exists():
            write_atomically(file, secrets.token_hex(16).encode())
        return file.read_text().strip()

    def agent_number(self) -> int:
        """The number in the marks of this agent's processes. A copy of its folder gets another."""
        return 1 << 29 | zlib.crc32(f"{self.instance()}{self.path}".encode()) % (1 << 29)

    def save_connection(self, connection: Connection) -> None:
        connection.check(self.allow_http)
        write_atomically(self.path / "connection.json", msgspec.json.encode(connection))

    def connection(self) -> Connection:
        file = self.path / "connection.json"
        try:
            connection = msgspec.json.decode(file.read_bytes(), type=Connection)
        except FileNotFoundError:
            raise BadInput("This machine has not joined a pool yet. Give --url and --token.") from None
        except msgspec.DecodeError as error:
            raise BadInput(str(error), file=str(file)) from None
        connection.check(self.allow_http)
        return connection
