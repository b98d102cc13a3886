"""Connecting to what a run listens on, and to nothing else on its machine. These calls block.

Most jobs share their machine's network, where a port may be a service's or another user's.
"""

import contextlib
import os
import socket
import subprocess
import sys
from ipaddress import IPv4Address, IPv6Address

from caraway import tcp_sockets
from caraway.agent.accounts import Account
from caraway.errors import CarawayError, NotAllowed, NotFound

CONNECT_SECONDS = 10

# A program of its own, since only one with a single thread may join a rootless container's namespaces
_SOCKET_INSIDE = """
import ctypes, os, socket, sys
family, way_back, *namespaces = map(int, sys.argv[1:])
for namespace in namespaces:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        sys.exit(os.strerror(ctypes.get_errno()))
inside = socket.socket(family)
socket.send_fds(socket.socket(fileno=way_back), [b"."], [inside.fileno()])
"""


def connect_to_socket(account: Account, folder: str, name: str) -> socket.socket:
    """By way of a descriptor, so that no link leads out of the folder and the path may be of any length."""
    folder = os.path.realpath(folder)
    try:
        with account.acting():
            descriptor = os.open(os.path.join(folder, name), os.O_PATH)
            try:
                handle = f"/proc/self/fd/{descriptor}"
                if not os.readlink(handle).startswith(folder + "/"):
                    raise NotAllowed(f"{name} is outside the job's scratch folder.")
                return _connected(socket.socket(socket.AF_UNIX), handle)
            finally:
                os.close(descriptor)
    except OSError as error:
        raise NotFound(f"Nothing listens at {name} in the job's folder: {error.strerror or error}.") from None


def connect_to_port(account: Account, pids: list[int], port: int) -> socket.socket:
    """`pids` are the run's processes."""
    refusal = NotFound(f"No process of the job listens on port {port}.")
    holders = _sockets_held(account, pids)
    for pid in {_namespace(pid, "net"): pid for pid in set(holders.values())}.values():
        listeners = _listeners(pid, port)
        own = [each.address for each in listeners if each.inode in holders]
        for target in map(_reached_at, own):
            if _is_shared(listeners, target, holders):
                continue
            try:
                connection = _connected(_socket_beside(pid, account, target), (str(target), port))
            except OSError as error:
                raise NotFound(
                    f"Port {port} of the job does not answer: {error.strerror or error}."
                ) from None
            # The job may have given the port up meanwhile, as a server does that takes one connection
            if not _is_shared(_listeners(pid, port), target, holders):
                return connection
            connection.close()
    raise refusal


def _sockets_held(account: Account, pids: list[int]) -> dict[int, int]:
    """A process that holds each socket, by its inode."""
    uid = account.credentials[0] if account.credentials else os.geteuid()
    holders = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            if not _belongs_to(pid, uid):
                continue
            for name in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    kind, _, inode = os.readlink(f"/proc/{pid}/fd/{name}").partition(":[")
                    if kind == "socket":
                        holders[int(inode[:-1])] = pid
    return holders


def _belongs_to(pid: int, uid: int) -> bool:
    """Another user's job could copy the run's mark. Root's may start processes under any account."""
    with open(f"/proc/{pid}/status", "rb") as status:
        return uid == 0 or b"\nUid:\t%d\t" % uid in status.read()


def _namespace(pid: int | str, kind: str) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/{kind}")
    return ""


def _shares_our_network(pid: int) -> bool:
    return _namespace(pid, "net") == _namespace("self", "net")


def _listeners(pid: int, port: int) -> list[tcp_sockets.TcpSocket]:
    if _shares_our_network(pid):
        return tcp_sockets.listening_here(port)
    return [each for each in tcp_sockets.on_port(port, pid) if each.is_listening]


def _reached_at(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if not address.is_unspecified:
        return address
    return IPv4Address("127.0.0.1") if address.version == 4 else IPv6Address("::1")


def _is_shared(
    listeners: list[tcp_sockets.TcpSocket], target: IPv4Address | IPv6Address, holders: dict[int, int]
) -> bool:
    """Whether a connection to the address could reach a listener that is not the run's."""
    return any(
        each.address == target or (each.address.is_unspecified and each.address.version == target.version)
        for each in listeners
        if each.inode not in holders
    )


def _socket_beside(pid: int, account: Account, target: IPv4Address | IPv6Address) -> socket.socket:
    """A new socket in the process's network namespace."""
    family = socket.AF_INET if target.version == 4 else socket.AF_INET6
    if _shares_our_network(pid):
        with account.acting():
            return socket.socket(family)
    needs_user = os.geteuid() != 0 and _namespace(pid, "user") != _namespace("self", "user")
    with contextlib.ExitStack() as closing:
        ours, theirs = (closing.enter_context(end) for end in socket.socketpair())
        passed = [theirs.fileno()]
        for kind in ("user", "net") if needs_user else ("net",):
            passed.append(closing.enter_context(open(f"/proc/{pid}/ns/{kind}", "rb")).fileno())
        command = [sys.executable, "-I", "-S", "-c", _SOCKET_INSIDE, str(family.value), *map(str, passed)]
        done = subprocess.run(command, pass_fds=passed, capture_output=True, text=True, check=False)
        if done.returncode:
            raise CarawayError(f"The agent cannot join the job's network: {done.stderr.strip()[-200:]}.")
        descriptor = socket.recv_fds(ours, 1, 1)[1][0]
        os.set_inheritable(descriptor, False)
        return socket.socket(fileno=descriptor)


def _connected(connection: socket.socket, address: str | tuple[str, int]) -> socket.socket:
    try:
        connection.settimeout(CONNECT_SECONDS)
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection
