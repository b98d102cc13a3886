"""Whose each TCP socket is, as Linux lists them. psutil gives neither the account nor another namespace."""

from __future__ import annotations

import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

_LISTENING = 10

# From sock_diag(7) and netlink(7)
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST_DUMP = 0x301
_HEADER = struct.Struct("=IHH8x")  # length, type, flags
_REQUEST = struct.Struct("=BB2xI2s46x")  # family, protocol, states, port
_ANSWER = struct.Struct("=4x2s2x16s40xII")  # port, address, uid, inode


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
                    is_listening = int(state, 16) == _LISTENING
                    yield TcpSocket(address, int(remote[-4:], 16), is_listening, int(uid), int(inode))


def listening_here(port: int) -> list[TcpSocket]:
    """The port's listeners in this namespace. Netlink is a hundred times quicker, if the kernel has it."""
    try:
        return [each for family in (socket.AF_INET, socket.AF_INET6) for each in _by_netlink(family, port)]
    except OSError:
        return [each for each in on_port(port) if each.is_listening]


def _by_netlink(family: int, port: int) -> Iterator[TcpSocket]:
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << _LISTENING, port.to_bytes(2))
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST_DUMP)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + request)
        data = b""
        while data := data or kernel.recv(1 << 16):
            length, kind, _ = _HEADER.unpack_from(data)
            if kind != _SOCK_DIAG_BY_FAMILY:  # the end, or an error. Each has a negated errno
                if number := struct.unpack_from("=i", data, _HEADER.size)[0]:
                    raise OSError(-number, "sock_diag failed")
                return
            found_port, address, uid, inode = _ANSWER.unpack_from(data, _HEADER.size)
            if int.from_bytes(found_port) == port:
                yield TcpSocket(
                    _unpacked(address[:4] if family == socket.AF_INET else address), 0, True, uid, inode
                )
            data = data[length:]


def _address(digits: str) -> IPv4Address | IPv6Address:
    words = (int(digits[start : start + 8], 16) for start in range(0, len(digits), 8))
    return _unpacked(b"".join(word.to_bytes(4, sys.byteorder) for word in words))


def _unpacked(packed: bytes) -> IPv4Address | IPv6Address:
    if len(packed) == 4:
        return IPv4Address(packed)
    return IPv6Address(packed).ipv4_mapped or IPv6Address(packed)
