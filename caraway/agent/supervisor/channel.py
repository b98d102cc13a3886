"""The socket between agent and supervisor: tuples of plain values, some with open files beside them."""

import array
import marshal
import socket
from collections import deque
from collections.abc import Sequence
from typing import Any

HEADER_BYTES = 4
MOST_DESCRIPTORS = 16


def frame(*message: Any) -> bytes:
    body = marshal.dumps(message)
    return len(body).to_bytes(HEADER_BYTES) + body


def send(link: socket.socket, data: bytes, descriptors: Sequence[int] = ()) -> None:
    sent = socket.send_fds(link, [data], descriptors) if descriptors else 0
    if sent < len(data):
        link.sendall(data[sent:])


class Reader:
    """Splits the socket's bytes into messages. Descriptors that came with them queue in `descriptors`."""

    def __init__(self, link: socket.socket) -> None:
        self.link = link
        self.buffer = bytearray()
        self.descriptors: deque[int] = deque()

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
            messages.append(marshal.loads(self.buffer[HEADER_BYTES:end]))
            del self.buffer[:end]
