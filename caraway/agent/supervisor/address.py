"""Where an agent finds the supervisor that an earlier agent of its home left running.

The supervisor listens on a Unix socket with a random abstract name, which is noted in the home. A socket file
would not do: some file systems have none, and some programs that copy a folder fail on one.
"""

import contextlib
import os
import secrets
import socket
import struct
from pathlib import Path

import msgspec

from caraway.agent.supervisor import channel
from caraway.private_files import write_atomically

FILE_NAME = "supervisor.json"
CALL_SECONDS = 30


class Address(msgspec.Struct, kw_only=True):
    name: str
    agent_number: int
    code: int = 0  # a checksum of the files that it was started from

    def connect(self) -> socket.socket | None:
        """A link to the supervisor, or None if that has gone. Any account may have taken its name since."""
        link = socket.socket(socket.AF_UNIX)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", CALL_SECONDS, 0))
        with contextlib.suppress(OSError):
            link.connect(f"\0{self.name}")
            link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 0))
            if channel.peer_of(link).uid == os.geteuid():
                return link
        link.close()
        return None


def read(home: Path) -> Address | None:
    try:
        return msgspec.json.decode((home / FILE_NAME).read_bytes(), type=Address)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def listen(home: Path, agent_number: int, code: int) -> socket.socket:
    """Make a socket for a new supervisor, and note its address."""
    name = f"caraway-supervisor-{secrets.token_hex(16)}"
    address = Address(name=name, agent_number=agent_number, code=code)
    write_atomically(home / FILE_NAME, msgspec.json.encode(address))
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{name}")
    listener.listen()
    return listener


def remove(home: Path) -> None:
    with contextlib.suppress(OSError):
        (home / FILE_NAME).unlink()
