"""Which files go with a run, by what route, and where its outputs are written."""

from __future__ import annotations

from enum import StrEnum

from msgspec import Struct

from caraway.protocol.basics import Text
from caraway.protocol.url_files import UrlTransfer

SCRATCH = "$$(CondorScratchDir)"  # stands for the run's scratch folder, whose path only the agent knows
DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"  # for a job that sets no PATH
STREAMS = ("stdout", "stderr")
MOST_LEFT_BEHIND = 20  # names that a job's page lists. A report has one more, to show that there are more
LANDED_LENGTH = 4000  # characters, past which a report's list of the outputs that it sent is cut short


class Source(Struct, array_like=True, frozen=True):
    """A file or folder to be sent."""

    path: Text
    name: Text  # relative, and what it is called on arrival. Empty: a folder's contents, without the folder
    program: bool = False  # arrives executable, whatever it was
    keeps_links: bool = False  # its symbolic links are sent as they are, as an image's must be


class Destination(Struct, kw_only=True):
    """Where a job's outputs are written. Relative paths are relative to `folder`."""

    folder: str
    remaps: dict[str, str] = {}
    streams: dict[str, str] = {}  # the path for each of STREAMS that is wanted


class Delivery(Struct, kw_only=True):
    """What condor_transfer_data is told before the bundle of a job's outputs."""

    destination: Destination
    logs: list[str] = []  # the paths of its user logs
    events: str = ""  # all of its events so far, as they are written there


class Route(StrEnum):
    """How a run's files travel."""

    DIRECT = "direct"  # the machine shares the access point's files, and copies them itself
    RELAYED = "relayed"  # through the spool, from and to the access point
    KEPT = "kept"  # from and to the spool, where they stay


class Checkpointing(Struct, kw_only=True):
    """How a job's program asks for its files to be saved, and to be started again."""

    status: int  # the exit code, or the signal negated
    first_number: int = 0  # of the first checkpoint of this run


class Transfer(Struct, kw_only=True):
    """The plan for one run's files. scheduler/files/plans.py makes it."""

    route: Route
    inputs: list[Source]
    outputs: list[Source] | None  # None: the new and changed files at the top of the scratch folder
    with_folders: bool = False  # if `outputs` is None, also the new and changed files in subfolders
    follows_input: bool = False  # standard input is fetched from the spool as its submitter sends it
    destination: Destination
    streamed: list[str] = []  # those of STREAMS that are sent as they grow
    only_with_exit_code: int | None = None  # with any other exit code, only the streams come back
    may_lack_outputs: bool = False  # one that is listed and was not made is no failure
    keeps_work: bool = False  # what an evicted run made is given to the next
    saved_streams: list[str] = []  # those of STREAMS that the next run is given, to append to
    takes_checkpoints: bool = False  # so that only a whole one may replace what the next run is given
    checkpoint_files: list[str] | None = None  # None: those of its outputs that it has made, or else all
    urls: UrlTransfer | None = None
    ran_before: bool = False
    passes_streams_on: bool = False  # to a DAG's later nodes, which need the files even when empty
    shared_by: int | None = None  # the cluster, if its other jobs may need the same inputs
    most_input_bytes: int | None = None
    most_output_bytes: int | None = None

    @property
    def sends_to_urls(self) -> bool:
        return self.urls is not None and self.urls.has_outputs

    @property
    def saves_for_next_run(self) -> bool:
        return self.keeps_work or self.takes_checkpoints or bool(self.saved_streams)
