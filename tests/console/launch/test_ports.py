import socket

import pytest

from console.launch.ports import reserved_port


def test_a_reserved_port_is_taken_yet_a_server_can_listen_on_it_again_and_again():
    with reserved_port() as port:
        with socket.socket() as other, pytest.raises(OSError, match="in use"):
            other.bind(("127.0.0.1", port))
        for _ in range(2):
            with socket.create_server(("127.0.0.1", port)):
                socket.create_connection(("127.0.0.1", port)).close()
