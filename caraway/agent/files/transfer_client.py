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
from caraway.agent.files.transfer_retries import PATIENCE_SECONDS, RetryTracker
from caraway.agent.home import Home
from caraway.clock import steady_time
from caraway.errors import CarawayError
from caraway.transfer import bundles
from caraway.transfer.bundles import FileError, Item, SenderFailed

T = TypeVar("T")
Body = Callable[[], Generator[bytes, None, None] | bytes]

SILENCE_SECONDS = 300
LEAST_SILENCE_SECONDS = 5  # for a transfer that has a deadline
LONGEST_PAUSE = 4.0
LONGEST_BUSY_PAUSE = 300.0


class GivenUp(CarawayError):
    """The run or agent request is over: it was stopped here, or the server no longer knows it."""


def until_stopped(stopped: threading.Event, items: Iterable[Item]) -> Iterator[Item]:
    """Pass the items on, and raise GivenUp between two pieces once the event is set."""

    def checked(pieces: Iterable[T]) -> Iterator[T]:
        for piece in pieces:
            if stopped.is_set():
                raise GivenUp
            yield piece

    return ((entry, checked(pieces)) for entry, pieces in checked(items))


def success(reply: bundles.Readable) -> None:
    """Read an answer that has no files. It raises SenderFailed if that tells of a failure."""
    for _ in bundles.decode(reply):
        pass


class _Response(io.RawIOBase):
    """Raises CutShort for an error of the connection, so that it is not taken for a file's."""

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
    """Makes the calls that console/files/agent_api.py serves."""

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
        retries: RetryTracker | None = None,
    ) -> T:
        """Send the body, if any, and let `take` read the bundle that answers it.

        Both start afresh whenever the connection breaks, until the call succeeds or is `stopped`. If the
        server has to ask an access point, it answers with an address, which is polled for the outcome.
        """
        retries = retries or RetryTracker("", report=lambda *_: None, is_connected=lambda: False)
        address = path
        pause = 0.0
        began = 0.0
        silence = min(max(retries.deadline - steady_time(), LEAST_SILENCE_SECONDS), SILENCE_SECONDS)
        with contextlib.closing(retries):
            while not stopped.wait(pause):
                if address == path:
                    began = time.monotonic()
                least_pause = 0.0
                try:
                    with self._open(address, body if address == path else None, silence) as response:
                        if response.status == 200:
                            address = path  # an agent request's outcome is given once
                            return take(io.BufferedReader(_Response(response), 1 << 16))
                        address = response.headers["Location"]
                    if time.monotonic() - began > PATIENCE_SECONDS:
                        retries.wait("the access point has yet to finish its part")
                    pause = min(pause * 1.2 + 0.004, 1)
                    continue
                except urllib.error.HTTPError as http_error:
                    _raise_if_final(http_error)
                    address = path if http_error.status == 404 else address
                    retries.fail(f"the server answered HTTP {http_error.status}")
                except SenderFailed as failure:
                    if failure.errno != errno.EAGAIN:
                        raise
                    retries.wait(str(failure))
                    # Pause for as long as the try took, so that large files are not sent without a break
                    least_pause = min(time.monotonic() - began, LONGEST_BUSY_PAUSE)
                except (OSError, HTTPException) as error:
                    retries.fail(str(getattr(error, "reason", error)) or type(error).__name__)
                pause = max(min(pause * 1.5 + 0.1, LONGEST_PAUSE), least_pause)
        raise GivenUp

    def open_once(self, path: str) -> contextlib.AbstractContextManager[bundles.Readable]:
        """Fetch a bundle, with no retries."""
        return io.BufferedReader(_Response(self._open(path, None)), 1 << 16)

    def _open(self, path: str, body: Body | None, silence: float = SILENCE_SECONDS) -> HTTPResponse:
        connection = self.home.connection()
        opener = urllib.request.OpenerDirector()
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
            response: HTTPResponse = opener.open(request, timeout=silence)
        except urllib.error.HTTPError as http_error:
            self._require_own_pool(http_error)
            raise
        finally:
            if isinstance(data, Generator):
                data.close()  # it may be acting as a user
        self._require_own_pool(response)
        return response

    def _require_own_pool(self, answer: HTTPResponse | urllib.error.HTTPError) -> None:
        """Raise unless this machine's pool answered. A proxy or another pool counts as no answer."""
        if answer.headers.get(protocol.POOL_HEADER) != self.home.membership.pool:
            answer.close()
            raise ConnectionError(f"the answer, HTTP {answer.status}, was not from this machine's pool")


def _raise_if_final(http_error: urllib.error.HTTPError) -> None:
    with http_error:
        if http_error.status == 410:
            raise GivenUp
        if http_error.status in (400, 413):
            cause = http_error.reason
            with contextlib.suppress(OSError, HTTPException, ValueError, KeyError):
                cause = json.load(http_error)["error"]
            raise FileError(f"the server refused the files: {cause}", errno.EINVAL)
