"""Why a URL could not be transferred. No message here holds a secret of the URL's."""

import errno
from typing import NamedTuple

from caraway.errors import CarawayError
from caraway.language import urls
from caraway.transfer.bundles import SenderFailed


class UrlFile(NamedTuple):
    """A URL, and the file that it is fetched to or sent from."""

    url: str
    path: str


class TryFailed(CarawayError):
    """One try at a transfer failed. The message is only the cause."""

    def __init__(
        self, cause: str, number: int = errno.EIO, *, is_transient: bool = False, is_local: bool = False
    ) -> None:
        super().__init__(cause)
        self.number = number  # an errno, or a plugin's exit code
        self.is_transient = is_transient
        self.is_local = is_local  # the cause may be this machine's, such as its network
        self.least_pause = 0.0  # seconds, that the server asks for before the next try
        self.has_advanced = False  # the next try will go on from further than this one did


class UrlError(SenderFailed):
    """A transfer has failed for good."""

    def __init__(self, file: UrlFile, is_upload: bool, failure: TryFailed, tries: int = 1) -> None:
        after = f" (tried {tries} times)" if tries > 1 else ""
        super().__init__(f"cannot {action(file, is_upload)}: {failure}{after}", failure.number)
        self.is_local = failure.is_local


def action(file: UrlFile, is_upload: bool) -> str:
    shown = urls.redacted(file.url)[:1000]
    return f"send '{urls.file_name(file.path)}' to {shown}" if is_upload else f"fetch {shown}"
