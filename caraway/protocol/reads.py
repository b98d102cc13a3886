"""Streams that read a user's files or look at a run, and the one that gives a run its standard input.

A Read is answered with Chunks, one to a message. A Look is answered with one value, which may span messages.
Both are MessagePack.
"""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from caraway.protocol.basics import Amount, Message, Small

CHUNK_BYTES = 240 << 10  # so that a Chunk fits in one message
MOST_IN_FOLDER = 5000
MOST_PROCESSES = 1000


class Read(Message, kw_only=True):
    """Bytes of a file. A negative offset counts from the end. The first Chunk is sent even if it is empty."""

    run: int = 0  # 0: the path is absolute, and is read as `account`
    account: str | None = None
    stream: str = ""  # one of the run's STREAMS, in place of a path
    path: str = ""  # from the folder where the run's program runs
    is_confined: bool = False  # to that folder, whatever links it holds
    offset: int = 0
    length: int | None = None  # None: up to the size that the file has at first
    follows: bool = False  # go on as the file grows, until the run ends


class Chunk(Struct, array_like=True):
    """A range of a file. A followed file that has shrunk is sent again from its beginning."""

    offset: Amount = 0
    size: Amount = 0  # of the whole file, so far
    data: bytes = b""
    error: str = ""  # why it cannot be read
    has_run_ended: bool = False  # so its files are to be read where they were delivered


class ListFiles(Message, kw_only=True):
    """Answered with sizes by path: of those of the paths that exist, and of what is in folders among them."""

    account: str | None = None
    paths: list[str]


class ListChanged(Message, kw_only=True):
    """Answered with the sizes of the files below the folder last written between these times of day."""

    account: str | None = None
    folder: str
    since: float
    until: float


class FindFiles(Message, kw_only=True):
    """As ListFiles, for the paths that exist and the programs that can be run. No folder is entered."""

    account: str | None = None
    paths: list[str]
    programs: list[str]


class ListFolder(Message, kw_only=True):
    """Answered with a Folder: the one where a run's program runs, or one below it."""

    run: int
    path: str = ""


class FolderEntry(Struct):
    name: str
    kind: Literal["folder", "file", "other"]  # other: a pipe, a link that leads out, a name that is not text
    size: Amount
    modified_at: float


class Folder(Struct):
    entries: list[FolderEntry]
    more: bool  # than MOST_IN_FOLDER


class ListProcesses(Message, kw_only=True):
    """Answered with the run's Processes."""

    run: int


class Process(Struct):
    pid: Small
    parent: Small
    depth: Small
    state: str
    command: str
    cpu_seconds: float
    memory_kb: Amount
    age_seconds: float


class Processes(Struct):
    processes: list[Process]  # each is followed by its descendants
    more: bool  # than MOST_PROCESSES


Listing = ListFiles | ListChanged | FindFiles
Look = Listing | ListFolder | ListProcesses


class InputWanted(Message, kw_only=True):
    """From the agent, beside its reports: open a FeedInput. It is repeated for as long as none is open."""

    run: int


class FeedInput(Message, kw_only=True):
    """The agent sends the offset that the run has reached, in digits.

    Each message of the server is then MORE_INPUT and some bytes, or else END_OF_INPUT. A stream that merely
    ends says nothing, so a part never passes for the whole.
    """

    run: int


MORE_INPUT = b"+"
END_OF_INPUT = b"."
