"""One HTTP/1.1 exchange, by hand: importing http.client or socket takes longer than a whole command."""

from __future__ import annotations

import _socket
from _socket import socket as Connection
from collections.abc import Iterable, Iterator, Mapping
from io import BufferedReader, RawIOBase

from caraway.errors import BadInput, CarawayError
from caraway.loopback import is_loopback

CONNECT_SECONDS = 10
READ_TIMEOUT_SECONDS = 900  # a submission of a million jobs is answered only when all are queued
OUTAGE_SECONDS = 60  # how long a command that follows a job keeps retrying an unreachable pool
PIECE_BYTES = 1 << 18
ALLOW_HTTP = "CARAWAY_ALLOW_HTTP"
"""The environment variable that names the one remote URL to which a token may be sent unencrypted."""


class PoolUnreachable(CarawayError):
    """The server could not be reached, or the connection broke before it had answered."""


class Address:
    """A pool's URL, parsed and checked."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        scheme, _, rest = self.url.partition("://")
        self.authority, slash, path = rest.partition("/")
        self.prefix = slash + path
        self.secure = scheme.lower() == "https"
        host, colon, port = self.authority.rpartition(":")
        if not colon or port.endswith("]"):
            host = self.authority
            port = "443" if self.secure else "80"
        is_plain_text = url.isascii() and url.isprintable() and " " not in url
        is_valid_port = port.isascii() and port.isdigit() and int(port) < 65536
        if not (is_plain_text and scheme.lower() in ("http", "https") and host and is_valid_port):
            raise BadInput(f"{url!r} is not a pool's address, which looks like https://pool.example.org:8000")
        self.host = host.strip("[]")
        self.port = int(port)

    @property
    def is_local(self) -> bool:
        return is_loopback(self.host)

    def require_privacy(self, allow_http: bool) -> None:
        """Refuse plain HTTP to another machine, unless the user has allowed it."""
        if not (self.secure or self.is_local or allow_http):
            raise BadInput(
                f"{self.url} is plain HTTP, so anyone on the network could read your token. Use https; or, "
                f"to accept that, give `caraway login` -allow-http or set {ALLOW_HTTP}={self.url}"
            )

    def connect(self) -> Connection:
        if self.secure:
            import socket
            import ssl

            plain = socket.create_connection((self.host, self.port), CONNECT_SECONDS)
            connection: Connection = ssl.create_default_context().wrap_socket(
                plain, server_hostname=self.host
            )
        else:
            connection = self._connect_plain()
        connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        connection.settimeout(READ_TIMEOUT_SECONDS)
        return connection

    def _connect_plain(self) -> Connection:
        """Like socket.create_connection. The host is bytes, since text would load the IDNA codec."""
        candidates = _socket.getaddrinfo(self.host.encode(), self.port, type=_socket.SOCK_STREAM)
        for family, kind, _, _, socket_address in candidates:
            connection = Connection(family, kind)
            connection.settimeout(CONNECT_SECONDS)
            try:
                connection.connect(socket_address)
            except OSError as error:
                connection.close()
                failure = error
            else:
                return connection
        raise failure


class _SocketReader(RawIOBase):
    """A readable file over a connection, which it closes when it is closed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self._connection.recv_into(buffer)

    def close(self) -> None:
        self._connection.close()
        super().close()


class Response:
    """An HTTP response. Headers are keyed in lower case. The body can be read once, whole or in pieces."""

    def __init__(self, address: Address, stream: BufferedReader) -> None:
        self._address = address
        self._stream = stream
        version, _, status = stream.readline(1024).decode("latin-1").partition(" ")
        if not version.startswith("HTTP/"):
            raise ConnectionError("it closed the connection" if not version else "it does not speak HTTP")
        self.status = int(status[:3])
        self.headers: dict[str, str] = {}
        while line := stream.readline(65536).decode("latin-1").strip():
            name, _, value = line.partition(":")
            self.headers[name.lower()] = value.strip()

    def read(self) -> bytes:
        return b"".join(self.pieces())

    def pieces(self) -> Iterator[bytes]:
        try:
            with self._stream as stream:
                if self.headers.get("transfer-encoding") == "chunked":
                    while size := _chunk_size(stream):
                        yield from self._exactly(size)
                        stream.readline(2)
                elif "content-length" in self.headers:
                    yield from self._exactly(int(self.headers["content-length"]))
                else:
                    yield from iter(lambda: stream.read1(PIECE_BYTES), b"")
        except (OSError, ValueError) as error:
            raise _connection_lost(self._address, error) from None

    def _exactly(self, size: int) -> Iterator[bytes]:
        while size:
            piece = self._stream.read1(min(size, PIECE_BYTES)) if size > 0 else b""
            if not piece:
                raise ConnectionError("its answer was cut short")
            size -= len(piece)
            yield piece


def _chunk_size(stream: BufferedReader) -> int:
    """Read the line that starts a chunk. -1 means that the connection ended instead."""
    digits = stream.readline(1024).partition(b";")[0]
    return int(digits, 16) if digits else -1


def exchange(
    address: Address, method: str, path: str, headers: Mapping[str, str], body: Iterable[bytes] = ()
) -> Response:
    """Send a request, and read the response's headers. The path is quoted, and headers give the length."""
    lines = [f"{method} {address.prefix}{path} HTTP/1.1", f"Host: {address.authority}", "Connection: close"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    if not all(line.isascii() and line.isprintable() for line in lines):
        raise BadInput("The token or a name holds a character that cannot be sent.")
    try:
        connection = address.connect()
    except OSError as error:
        raise PoolUnreachable(f"Cannot reach the pool at {address.url}: {error.strerror or error}.") from None
    stream: BufferedReader = BufferedReader(_SocketReader(connection))
    head = "\r\n".join([*lines, "", ""]).encode()
    if _send(connection, head):
        for piece in body:
            if not _send(connection, piece):
                break
    try:
        return Response(address, stream)
    except (OSError, ValueError) as error:
        raise _connection_lost(address, error) from None


def _send(connection: Connection, piece: bytes) -> bool:
    """Return False if the server has stopped reading, as it does to refuse a request. Its answer says why."""
    try:
        connection.sendall(piece)
    except OSError:
        return False
    return True


def _connection_lost(address: Address, error: Exception) -> PoolUnreachable:
    return PoolUnreachable(f"Lost the pool at {address.url} before it had answered: {error}.")
