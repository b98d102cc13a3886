"""The schemes that the agent transfers with no plugin. It blocks."""

import contextlib
import errno
import os
import queue
import shutil
import threading
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import unquote

from caraway.agent.accounts import Account
from caraway.agent.files.transfer_client import GivenUp, until_stopped
from caraway.agent.runs.live_run import Run
from caraway.agent.urls.errors import TryFailed, UrlFile
from caraway.agent.urls.s3 import S3File
from caraway.agent.urls.web import Connections, WebFile
from caraway.language import urls
from caraway.language.credential_names import S3_KEYS, TOKEN
from caraway.protocol import Destination, Source, UrlTransfer
from caraway.transfer import reader
from caraway.transfer.bundles import FileError, trying_to
from caraway.transfer.writer import land

RESERVE_BYTES = 1 << 30  # of the scratch disk, or a twentieth of a small one
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
_POLL_SECONDS = 0.1


class BuiltIn:
    """Moves a run's files in one direction. `secrets` gives the text of those of its credentials."""

    def __init__(
        self,
        run: Run,
        plan: UrlTransfer,
        is_upload: bool,
        secrets: Callable[[tuple[str, ...]], Mapping[str, str]],
    ) -> None:
        assert run.account and run.folder
        self._run = run
        self._account: Account = run.account
        self._folder = run.folder
        self._plan = plan
        self._is_upload = is_upload
        self._secrets = secrets
        self._connections = Connections(run.stopped)
        self._begun: dict[UrlFile, WebFile] = {}  # so that a later try goes on from where one ended
        self._fetched_bytes = 0

    def close(self) -> None:
        for remote in self._begun.values():
            if isinstance(remote, S3File):
                threading.Thread(target=remote.abandon, daemon=True).start()
        self._connections.close()

    def attempt(self, files: list[UrlFile]) -> dict[UrlFile, TryFailed]:
        """Make one try at one file. Returns it, if it has not been moved."""
        (file,) = files
        try:
            self._unless_stopped(self._work_for(file))
        except TryFailed as failure:
            return {file: failure}
        self._begun.pop(file, None)
        return {}

    def _work_for(self, file: UrlFile) -> Callable[[], None]:
        if urls.scheme_of(file.url) == "file":
            return partial(self._copy, file)
        if file not in self._begun:
            self._begun[file] = self._remote(file.url)
        remote = self._begun[file]
        if self._is_upload:
            return partial(_send, remote, file.path)
        return partial(remote.fetch, file.path, self._take_room)

    def _remote(self, url: str) -> WebFile:
        if urls.scheme_of(url) in urls.S3_SCHEMES:
            places = (self._plan.environment, os.environ)
            endpoint = next((place[name] for place in places for name in _ENDPOINTS if place.get(name)), "")
            return S3File(self._connections, url, self._secrets(S3_KEYS), self._plan.s3_region, endpoint)
        if not urls.token_name_of(url):
            return WebFile(self._connections, url)
        if urls.token_name_of(url) != "scitokens" or not (token := self._secrets((TOKEN,)).get(TOKEN)):
            raise TryFailed("the job has no token of that name", errno.EINVAL)
        return WebFile(self._connections, url, token)

    def _unless_stopped(self, work: Callable[[], None]) -> None:
        """Do the work as the job's account, on a thread that is left to end by itself if the run is stopped.

        A server that says nothing would otherwise keep a removed job's slot until the timeout.
        """
        outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

        def act() -> None:
            try:
                with self._account.acting():
                    work()
            except Exception as error:
                outcomes.put(error)
            else:
                outcomes.put(None)

        threading.Thread(target=act, daemon=True).start()
        while not self._run.stopped.is_set():
            with contextlib.suppress(queue.Empty):
                if error := outcomes.get(timeout=_POLL_SECONDS):
                    raise error
                return
        raise GivenUp

    def _copy(self, file: UrlFile) -> None:
        host, slash, path = file.url.partition("://")[2].partition("/")
        if host not in ("", "localhost") or not path:
            raise TryFailed("such a URL has three slashes, as in file:///data/set.csv", errno.EINVAL)
        path = unquote(slash + path, errors="surrogateescape")
        source, target = (file.path, path) if self._is_upload else (path, file.path)
        folder, name = os.path.split(target)
        items = until_stopped(self._run.stopped, reader.opened(reader.walk(Source(source, name))))
        try:
            land(items, Destination(folder=folder), f"run{self._run.spec.id}")
        except FileError as error:
            raise TryFailed(str(error), error.errno) from None

    def _take_room(self, size: int) -> None:
        """Past what the job asked for, a download may not take the last of the disk from other jobs."""
        self._fetched_bytes += size
        if self._fetched_bytes <= self._run.spec.resources.disk_kb * 1024:
            return
        with trying_to("measure", self._folder):
            disk = shutil.disk_usage(self._folder)
        if disk.free - size < min(RESERVE_BYTES, disk.total // 20):
            cause = "the job's inputs are larger than its request_disk, and the scratch disk is nearly full"
            raise TryFailed(cause, errno.ENOSPC)


def _send(remote: WebFile, path: str) -> None:
    with trying_to("read", os.path.basename(path)):
        size = os.stat(path).st_size
    remote.send(path, size)
