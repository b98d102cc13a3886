"""The socket between agent and supervisor: tuples of plain values, some with open files beside them.

A supervisor outlives an upgrade of the agent and of Python, so treat its messages as a stored format.
"""

import array
import marshal
import socket
import struct
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

VERSION = 1
"""Raise it when "start" changes. An agent gives no new job to a supervisor of another version.

It still takes that one's runs over, so every other message must stay as it is, but for new keys in its dicts.
"""
MARSHAL_VERSION = 4  # which every Python 3 since 3.4 reads
HEADER_BYTES = 4
MOST_DESCRIPTORS = 16


class Peer(NamedTuple):
    pid: int
    uid: int
    gid: int


def peer_of(link: socket.socket) -> Peer:
    """The process at the other end, as the kernel knows it."""
    layout = struct.Struct("iII")
    return Peer(*layout.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size)))


def pack(value: Any) -> bytes:
    return marshal.dumps(value, MARSHAL_VERSION)


def unpack(data: bytes | bytearray) -> Any:
    return marshal.loads(data)


def frame(*message: Any) -> bytes:
    body = pack(message)
    return len(body).to_bytes(HEADER_BYTES) + body


def send(link: socket.socket, data: bytes | bytearray, descriptors: Sequence[int] = ()) -> None:
    sent = socket.send_fds(link, [data], descriptors) if descriptors else 0
    if sent < len(data):
        link.sendall(data[sent:])


class Reader:
    """Splits the socket's bytes into messages. Descriptors that came with them queue in `descriptors`."""

    def __init__(self, link: socket.socket) -> None:
        self.link = link
        self.buffer = bytearray()
        self.descriptors: deque[int] = deque()

    def take_descriptors(self, count: int) -> list[int]:
        return [self.descriptors.popleft() for _ in range(count)]

    def read(self) -> list[tuple[Any, ...]]:
        """The whole messages that have arrived. Raises ConnectionError once the other side is gone."""
        room = socket.CMSG_SPACE(MOST_DESCRIPTORS * 4)
        data, extras, _, _ = self.link.recvmsg(65536, room, socket.MSG_CMSG_CLOEXEC)
        if not data:
            raise ConnectionResetError
        for _, _, packed in extras:
            self.descriptors.extend(array.array("i", packed))
        self.buffer += data
        messages: list[tuple[Any, ...]] = []
        while True:
            end = HEADER_BYTES + int.from_bytes(self.buffer[:HEADER_BYTES])
            if len(self.buffer) < end:
                return messages
            messages.append(unpack(self.buffer[HEADER_BYTES:end]))
            del self.buffer[:end]
