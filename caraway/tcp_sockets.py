"""Whose each TCP socket is, as Linux lists them. psutil gives neither the account nor another namespace."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

_LISTENING = "0A"


class TcpSocket(NamedTuple):
    address: IPv4Address | IPv6Address
    remote_port: int
    is_listening: bool
    uid: int
    inode: int  # 0 once its process has closed it


def on_port(port: int, process: int | str = "self") -> Iterator[TcpSocket]:
    """The sockets with that local port, in the process's network namespace. None where there is no /proc."""
    ending = f":{port:04X}"
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/{process}/net/{table}") as lines:
            for line in lines:
                if ending not in line:
                    continue
                _, local, remote, state, _, _, _, uid, _, inode, *_ = line.split()
                if local.endswith(ending):
                    address = _address(local.removesuffix(ending))
                    yield TcpSocket(address, int(remote[-4:], 16), state == _LISTENING, int(uid), int(inode))


def _address(digits: str) -> IPv4Address | IPv6Address:
    words = (int(digits[start : start + 8], 16) for start in range(0, len(digits), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    if len(packed) == 4:
        return IPv4Address(packed)
    return IPv6Address(packed).ipv4_mapped or IPv6Address(packed)
