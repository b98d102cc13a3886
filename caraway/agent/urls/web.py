"""Fetching and sending one file over HTTP. It blocks, and uses the rights of the calling thread."""

import contextlib
import encodings.idna  # noqa: F401  Loaded now, since the job's account may be unable to read Python's files
import errno
import functools
import http
import logging
import os
import ssl
import threading
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import unquote, urljoin

import urllib3
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError, LocationValueError, ProxyError
from urllib3.util import Url, parse_url

import caraway
from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.urls.errors import TryFailed
from caraway.language import urls
from caraway.loopback import is_loopback
from caraway.transfer import reader
from caraway.transfer.bundles import PIECE_BYTES, trying_to
from caraway.transfer.writer import write_file

MOST_REDIRECTS = 20
TIMEOUT = urllib3.Timeout(connect=30, read=60)
_REDIRECTS = (301, 302, 307, 308)  # those after which a request is repeated as it was
_TRANSIENT = (408, 425, 429, 500, 502, 503, 504)
_ERRNOS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}

Body = Callable[[], Iterator[bytes]]

logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # its messages quote whole URLs


@functools.cache
def _tls() -> ssl.SSLContext:
    """Trusts the system's authorities, and those that the agent's environment names for grids and for S3."""
    context = ssl.create_default_context()
    for name, kind in (("X509_CERT_DIR", "capath"), ("AWS_CA_BUNDLE", "cafile")):
        with contextlib.suppress(KeyError, OSError):
            context.load_verify_locations(**{kind: os.environ[name]})
    return context


class Connections:
    """The connections of one transfer, through the proxy that the agent's environment names, if any."""

    def __init__(self, stopped: threading.Event) -> None:
        self._stopped = stopped
        self._tls = _tls()
        self._managers: dict[str, urllib3.PoolManager] = {}  # by proxy

    def close(self) -> None:
        for manager in self._managers.values():
            manager.clear()

    def check_stopped(self) -> None:
        if self._stopped.is_set():
            raise GivenUp

    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: Body | None = None
    ) -> BaseHTTPResponse:
        """Make one request, and return its answer unread, whatever the status."""
        self.check_stopped()
        with translating_errors():
            return self._manager_for(parse_url(url)).urlopen(
                method,
                url,
                headers={"User-Agent": f"caraway/{caraway.__version__}", **headers},
                body=body() if body else None,
                timeout=TIMEOUT,
                retries=False,
                redirect=False,
                preload_content=False,
                decode_content=False,
            )

    def _manager_for(self, url: Url) -> urllib3.PoolManager:
        is_direct = is_loopback((url.host or "").strip("[]")) or urllib.request.proxy_bypass(url.netloc or "")
        proxy = "" if is_direct else urllib.request.getproxies().get(url.scheme or "", "")
        if proxy not in self._managers:
            self._managers[proxy] = self._connect_through(proxy)
        return self._managers[proxy]

    def _connect_through(self, proxy: str) -> urllib3.PoolManager:
        if not proxy:
            return urllib3.PoolManager(ssl_context=self._tls)
        address = parse_url(proxy if "://" in proxy else f"http://{proxy}")
        headers = {"Proxy-Authorization": _basic(address.auth)} if address.auth else {}
        return urllib3.ProxyManager(address.url, proxy_headers=headers, ssl_context=self._tls)

    def body(self, path: str, offset: int, size: int) -> Body:
        """A part of a file, which is read afresh for each request."""

        def pieces() -> Iterator[bytes]:
            name = os.path.basename(path)
            with trying_to("read", name):
                file = reader.open_regular(path)
            with file:
                file.seek(offset)
                for piece in reader.pieces_of(file, size, name):
                    self.check_stopped()
                    yield piece

        return pieces


def _basic(user_and_password: str) -> str:
    user, _, password = map(unquote, user_and_password.partition(":"))
    headers = urllib3.make_headers(basic_auth=f"{user}:{password}", basic_auth_encoding="utf-8")
    return headers["authorization"]


@contextlib.contextmanager
def translating_errors() -> Iterator[None]:
    """Raise the library's errors as TryFailed, in words of our own: theirs may quote the URL."""
    try:
        yield
    except (LocationValueError, UnicodeError):
        cause = "it is not a valid URL. In a password, write / as %2F, ? as %3F and # as %23"
        raise TryFailed(cause, errno.EINVAL) from None
    except HTTPError as error:
        raise _network_failure(error) from error


def first_cause(error: BaseException) -> BaseException:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return error


def _network_failure(error: HTTPError) -> TryFailed:
    origin = first_cause(error)
    number = errno.EIO
    if isinstance(origin, ssl.SSLCertVerificationError):
        return TryFailed(f"its certificate is not trusted: {origin.verify_message}", is_local=True)
    if isinstance(origin, ssl.SSLError):
        cause = f"TLS failed: {origin.reason}"
    elif isinstance(origin, TimeoutError):
        cause, number = "the server did not answer in time", errno.ETIMEDOUT
    elif isinstance(origin, OSError) and origin.strerror:
        cause, number = origin.strerror, origin.errno if origin.errno and origin.errno > 0 else number
    else:
        cause = "the connection broke before the answer was whole"
    if isinstance(error, ProxyError):
        cause = f"the machine's proxy failed: {cause}"
    return TryFailed(cause, number, is_transient=True, is_local=True)


def refusal(response: BaseHTTPResponse, detail: str = "") -> TryFailed:
    """The failure for an answer with a bad status. The server's own words could repeat the URL's secrets."""
    response.close()
    status = response.status
    cause = f"the server answered HTTP {status} {_PHRASES.get(status, '')}".rstrip() + detail
    failure = TryFailed(cause, _ERRNOS.get(status, errno.EIO), is_transient=status in _TRANSIENT)
    pause = response.headers.get("Retry-After", "")
    failure.least_pause = float(pause) if pause.isascii() and pause.isdigit() else 0
    return failure


class WebFile:
    """A file on a web server. Each method makes one try, and raises TryFailed."""

    def __init__(self, connections: Connections, url: str, token: str = "") -> None:
        self.connections = connections
        self.url = url
        self._token = token
        self._received = 0
        self._version = ""  # that those bytes belong to, if the server names one

    def request(self, method: str, headers: Mapping[str, str], body: Body | None = None) -> BaseHTTPResponse:
        """The successful answer, after any redirects. A password or a token goes only to its own server."""
        url = f"{urls.WEB_SCHEMES[urls.scheme_of(self.url)]}:{self.url.partition(':')[2]}"
        with translating_errors():
            first = parse_url(url)
        authorization = f"Bearer {self._token}" if self._token else first.auth and _basic(first.auth)
        place = first
        for _ in range(MOST_REDIRECTS + 1):
            is_own = (place.scheme, place.netloc) == (first.scheme, first.netloc)
            secret = {"Authorization": authorization} if authorization and is_own else {}
            url = place._replace(auth=None, fragment=None).url
            response = self.connections.request(method, url, {**headers, **secret}, body)
            if response.status < 300 or (response.status == 303 and method == "PUT"):
                return response
            if response.status not in (*_REDIRECTS, 303) or "Location" not in response.headers:
                raise refusal(response, "" if is_own else f", after a redirect to {place.netloc}")
            response.close()
            place = _redirected(url, response.headers["Location"])
        raise TryFailed(f"it redirects more than {MOST_REDIRECTS} times", errno.ELOOP)

    def send(self, path: str, size: int) -> None:
        body = self.connections.body(path, 0, size)
        self.request("PUT", {"Content-Length": str(size)}, body).drain_conn()

    def fetch(self, path: str, take_room: Callable[[int], None]) -> None:
        """Write the file, going on from an earlier try if it is unchanged. `take_room` may refuse bytes."""
        start = self._received if self._version else 0
        headers = {"Range": f"bytes={start}-", "If-Range": self._version} if start else {}
        self._received = 0  # unless this try shows that the server can go on
        try:
            response = self.request("GET", headers)
        except TryFailed as failure:
            self._received = start if failure.is_transient else 0
            failure.is_transient |= bool(start)
            raise
        with contextlib.closing(response):
            self.connections.check_stopped()  # or its folder, which may be gone by now, would be made again
            self._received = self._offset_of(response, start)
            self._version = _version_of(response)
            flags = 0 if self._received else os.O_TRUNC
            pieces = self._pieces(response, take_room)
            try:
                write_file(path, os.path.basename(path), pieces, flags, 0o644, self._received)
            except TryFailed as failure:
                can_go_on = self._version and (response.status == 206 or not start)
                failure.has_advanced = bool(can_go_on) and self._received > start
                raise

    def _offset_of(self, response: BaseHTTPResponse, asked: int) -> int:
        if response.status != 206:
            return 0
        is_as_asked = response.headers.get("Content-Range", "").startswith(f"bytes {asked}-")
        if not (asked and is_as_asked and _version_of(response) == self._version):
            raise TryFailed("the file changed while it was being fetched", is_transient=True)
        return asked

    def _pieces(self, response: BaseHTTPResponse, take_room: Callable[[int], None]) -> Iterator[bytes]:
        while True:
            self.connections.check_stopped()
            with translating_errors():
                piece = response.read1(PIECE_BYTES, decode_content=False)
            if not piece:
                return
            take_room(len(piece))
            yield piece
            self._received += len(piece)


def _version_of(response: BaseHTTPResponse) -> str:
    tag = response.headers.get("ETag", "")
    return tag if tag.startswith('"') else response.headers.get("Last-Modified", "")


def _redirected(url: str, location: str) -> Url:
    with contextlib.suppress(ValueError):
        place = parse_url(urljoin(url, location))
        if place.scheme == "http" and url.startswith("https:"):
            raise TryFailed("it redirects from https to plain http", errno.EINVAL)
        if place.scheme in ("http", "https"):
            return place
    raise TryFailed("it redirects to something that is not a web address", errno.EINVAL)
