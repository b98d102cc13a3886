"""The agent's HTTP calls, which carry files. They block, so they are made on worker threads."""

import contextlib
import errno
import io
import json
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cached_property
from http.client import HTTPException, HTTPResponse
from typing import TypeVar

from caraway import protocol
from caraway.agent.files.transfer_retries import PATIENCE_SECONDS, Setbacks
from caraway.agent.home import Home
from caraway.errors import CarawayError
from caraway.transfer import bundles
from caraway.transfer.bundles import FileTrouble, Item, SenderFailed

T = TypeVar("T")
Body = Callable[[], Generator[bytes, None, None] | bytes]

SILENCE_SECONDS = 300
LONGEST_PAUSE = 4.0
LONGEST_REST = 300.0


class GivenUp(CarawayError):
    """The run or agent request is over: it was stopped here, or the server no longer knows it."""


def unless(stopped: threading.Event, items: Iterable[Item]) -> Iterator[Item]:
    """The items, until the event is set."""

    def checked(pieces: Iterable[T]) -> Iterator[T]:
        for piece in pieces:
            if stopped.is_set():
                raise GivenUp
            yield piece

    return ((entry, checked(pieces)) for entry, pieces in checked(items))


def success(reply: bundles.Readable) -> None:
    """For a call whose bundle is empty, or tells of a failure."""
    for _ in bundles.decode(reply):
        pass


class _Reply(io.RawIOBase):
    """Trouble with the connection must not pass for trouble with a file."""

    def __init__(self, response: HTTPResponse) -> None:
        self.response = response

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            return self.response.readinto(buffer)
        except (OSError, HTTPException) as error:
            raise bundles.CutShort from error


class TransferClient:
    def __init__(self, home: Home) -> None:
        self.home = home

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def call(
        self,
        path: str,
        body: Body | None,
        take: Callable[[bundles.Readable], T],
        stopped: threading.Event,
        setbacks: Setbacks | None = None,
    ) -> T:
        """Send the body, if any, and let `take` read the bundle that answers it.

        Both start afresh whenever the connection breaks, until the call succeeds or is `stopped`.
        """
        setbacks = setbacks or Setbacks("", lambda *_: None, lambda: False)
        address, pause, began = path, 0.0, 0.0
        with contextlib.closing(setbacks):
            while not stopped.wait(pause):
                if address == path:
                    began = time.monotonic()
                rest = 0.0
                try:
                    with self._open(address, body if address == path else None) as response:
                        if response.status == 200:
                            address = path  # an agent request's outcome is given once
                            return take(io.BufferedReader(_Reply(response), 1 << 16))
                        address = response.headers["Location"]
                    if time.monotonic() - began > PATIENCE_SECONDS:
                        setbacks.wait("the access point has yet to finish its part")
                    pause = min(pause * 1.2 + 0.004, 1)
                    continue
                except urllib.error.HTTPError as refusal:
                    _raise_if_final(refusal)
                    address = path if refusal.status == 404 else address
                    setbacks.fail(f"the server answered HTTP {refusal.status}")
                except SenderFailed as failure:
                    if failure.errno != errno.EAGAIN:
                        raise
                    setbacks.wait(str(failure))
                    # As long as the try took, so that large files are not sent without cease
                    rest = min(time.monotonic() - began, LONGEST_REST)
                except (OSError, HTTPException) as error:
                    setbacks.fail(str(getattr(error, "reason", error)) or type(error).__name__)
                pause = max(min(pause * 1.5 + 0.1, LONGEST_PAUSE), rest)
        raise GivenUp

    def open_once(self, path: str) -> contextlib.AbstractContextManager[bundles.Readable]:
        return io.BufferedReader(_Reply(self._open(path, None)), 1 << 16)

    def _open(self, path: str, body: Body | None) -> HTTPResponse:
        connection, opener = self.home.connection(), urllib.request.OpenerDirector()
        secure = connection.url.startswith("https")
        for handler in (  # and none for redirects, which would take the token along
            urllib.request.ProxyHandler({} if connection.is_loopback else None),
            urllib.request.HTTPSHandler(context=self._tls) if secure else urllib.request.HTTPHandler(),
            urllib.request.HTTPErrorProcessor(),
            urllib.request.HTTPDefaultErrorHandler(),
        ):
            opener.add_handler(handler)
        data = body() if body else None
        headers = {
            "Authorization": f"Bearer {connection.token}",
            "Content-Type": "application/octet-stream",
            protocol.POOL_HEADER: self.home.membership.pool,
        }
        request = urllib.request.Request(f"{connection.url.rstrip('/')}{protocol.PATH}/{path}", data, headers)
        try:
            response: HTTPResponse = opener.open(request, timeout=SILENCE_SECONDS)
        except urllib.error.HTTPError as refusal:
            self._require_own_pool(refusal)
            raise
        finally:
            if isinstance(data, Generator):
                data.close()  # it may be acting as a user
        self._require_own_pool(response)
        return response

    def _require_own_pool(self, answer: HTTPResponse | urllib.error.HTTPError) -> None:
        """What a proxy or another pool says of a run, good or bad, counts as no answer."""
        if answer.headers.get(protocol.POOL_HEADER) != self.home.membership.pool:
            answer.close()
            raise ConnectionError(f"the answer, HTTP {answer.status}, was not from this machine's pool")


def _raise_if_final(refusal: urllib.error.HTTPError) -> None:
    with refusal:
        if refusal.status == 410:
            raise GivenUp
        if refusal.status in (400, 413):
            cause = refusal.reason
            with contextlib.suppress(OSError, HTTPException, ValueError, KeyError):
                cause = json.load(refusal)["error"]
            raise FileTrouble(f"the server refused the files: {cause}", errno.EINVAL)
