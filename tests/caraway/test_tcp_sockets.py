import os
import socket
from contextlib import ExitStack

from caraway import tcp_sockets


def test_netlink_and_proc_list_the_same_listeners_and_only_proc_the_connections(monkeypatch):
    with ExitStack() as sockets:
        first = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = first.getsockname()[1]
        second = sockets.enter_context(socket.create_server(("127.0.0.2", port)))
        client = sockets.enter_context(socket.create_connection(("127.0.0.1", port)))
        expected = {
            (server.getsockname()[0], os.geteuid(), os.fstat(server.fileno()).st_ino)
            for server in (first, second)
        }

        def listed():
            return {(str(each.address), each.uid, each.inode) for each in tcp_sockets.listening_here(port)}

        assert listed() == expected
        monkeypatch.setattr(tcp_sockets, "_NETLINK_SOCK_DIAG", 31)  # as on a kernel without it
        assert listed() == expected
        (own,) = [each for each in tcp_sockets.on_port(client.getsockname()[1]) if each.remote_port == port]
        assert (own.is_listening, own.uid) == (False, os.geteuid())
