"""What a job's ad says about its files: where it runs, what it is given, and what comes back to where."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from pathlib import PurePosixPath

from caraway.errors import BadInput
from caraway.language import urls
from caraway.language.classads import Unsafe
from caraway.language.submit.commands.checkpoints import leaves_folder
from caraway.language.submit.file_lists import parse_plugins, parse_remaps
from caraway.language.submit.match_time import substitute
from caraway.language.values import is_true
from caraway.protocol import SCRATCH, Destination, Route, Source, Transfer, UrlTransfer
from caraway.protocol.hold_codes import UNDELIVERED_RUN
from scheduler.files import checkpoints, environment_plan, url_plans
from scheduler.files.environment_plan import EnvironmentPlan
from scheduler.jobs.ads import CHECKPOINT_IS_SPOOLED, JobAd
from scheduler.models import Job
from scheduler.models.submissions import Universe

_STREAM_ATTRIBUTES = {"stdout": "Out", "stderr": "Err"}


class FilePlan:
    """Works out one job's paths and transfers from its ad.

    `domains` are the FileSystemDomains of the job's machine and of its access point.
    """

    def __init__(
        self, job: Job, machine_ad: Mapping[str, str] | None = None, domains: tuple[str, str] = ("", "")
    ) -> None:
        self.job = job
        self.ad = JobAd(job)
        self._machine_ad = machine_ad or {}
        self.folder = self.text("Iwd")
        self.has_urls = job.cluster.universe != Universe.GRID and url_plans.mentions_urls(self.ad)
        self.route = self._route(shares_files=domains[0] == domains[1])

    def text(self, name: str) -> str:
        """A string attribute with its `$$()` filled in from the machine's ad, or else the empty string."""
        value = self.ad.value(name)
        if isinstance(value, Unsafe):
            raise BadInput(value.explained(name))
        return substitute(value if isinstance(value, str) else "", self.ad, self._machine_ad)

    def _route(self, shares_files: bool) -> Route | None:
        """How the job's files travel. None: they do not, and the job uses them where they are."""
        cluster = self.job.cluster
        should_transfer = self._should_transfer
        if cluster.spooled or cluster.access_point_id is None:
            return Route.KEPT
        if cluster.universe == Universe.GRID:
            return Route.RELAYED
        if should_transfer == "NO" or cluster.universe == Universe.LOCAL:
            return None
        if shares_files and should_transfer != "YES" and not self._needs_scratch_folder:
            return None
        return Route.DIRECT if shares_files else Route.RELAYED

    @property
    def _needs_scratch_folder(self) -> bool:
        """Whether some of its files are not in its own folder, so that it cannot run there."""
        if self.has_urls or UNDELIVERED_RUN in self.job.attributes:
            return True
        return self.ad.value(CHECKPOINT_IS_SPOOLED) is True

    @property
    def _should_transfer(self) -> str:
        return (self.ad.text("ShouldTransferFiles") or "").upper()

    @property
    def _uses_machines_paths(self) -> bool:
        """Whether paths are the execute machine's: the job has no access point, and asks for no transfer."""
        wants_transfer = self.job.cluster.spooled or self._should_transfer == "YES" or self.has_urls
        return self.route is Route.KEPT and not wants_transfer

    @property
    def directory(self) -> str | None:
        """The job's working directory. None is the scratch folder."""
        runs_in_place = self.route is None or (self._uses_machines_paths and not self._names("TransferInput"))
        if not runs_in_place:
            return None
        return self._remote_directory or self.folder or None

    @property
    def _remote_directory(self) -> str:
        """remote_initialdir, if any. It moves the process, and not its standard streams."""
        given = self.text("RemoteIwd") if self.route is None else ""
        return posixpath.join(self.folder, given) if given else ""

    def _in_place(self, path: str) -> str:
        """The path of a stream that is not transferred, made absolute if the process runs elsewhere."""
        return posixpath.join(self.folder, path) if path and self._remote_directory else path

    def _transfers(self, what: str) -> bool:
        return self.route is not None and self.ad.value(f"Transfer{what}") is not False

    def _is_on_machine(self, path: str) -> bool:
        """Whether a stream's path names a file of the execute machine, which is not transferred."""
        return self._uses_machines_paths and (path.startswith("/") or self.directory is not None)

    @property
    def executable(self) -> str:
        path = self.text("Cmd")
        return f"{SCRATCH}/{urls.file_name(path)}" if self._transfers("Executable") else path

    @property
    def _transfers_input(self) -> bool:
        path = self.text("In")
        return path not in ("", os.devnull) and self._transfers("In") and not self._is_on_machine(path)

    @property
    def input(self) -> str:
        """The path that the process reads as its standard input."""
        path = self.text("In")
        return f"{SCRATCH}/{urls.file_name(path)}" if self._transfers_input else self._in_place(path)

    @property
    def follows_input(self) -> bool:
        """Whether its standard input is what `caraway run` sends while it runs."""
        if self.route is not Route.KEPT or self.job.cluster.universe == Universe.GRID:
            return False
        return is_true(self.ad.value("InputFromClient")) and self.text("In") in ("", os.devnull)

    def stream_name(self, stream: str) -> str:
        """The path that the user gave for `stdout` or `stderr`. Empty if there is none, or only a URL."""
        given = self._stream_as_given(stream)
        return "" if self._is_url(given) else given

    def _stream_as_given(self, stream: str) -> str:
        path = self.text(_STREAM_ATTRIBUTES[stream])
        return "" if path == os.devnull else path

    def _is_url(self, name: str) -> bool:
        return self.has_urls and urls.is_url(name)

    def stream_url(self, stream: str) -> str:
        """The URL that a stream is sent to, or the empty string."""
        given = self._stream_as_given(stream) if self.has_urls else ""
        if not (urls.is_url(given) and self._transfers(_STREAM_ATTRIBUTES[stream])):
            return ""
        return url_plans.stream_url(given, self.merged(stream), self.text("OutputDestination"))

    def merged(self, stream: str) -> str:
        """The stream that holds this one's bytes: the two are one if they go to one file."""
        name = "" if stream == "stdout" else self._stream_as_given(stream)
        if not name or (self._is_url(name) and url_plans.names_folder(name, self.text("OutputDestination"))):
            return stream
        output = self._stream_as_given("stdout")
        is_same = PurePosixPath(self.folder, name) == PurePosixPath(self.folder, output)
        return "stdout" if is_same else stream

    def _is_streamed(self, stream: str) -> bool:
        """Whether it is sent back while the job runs. Two streams that share a file are if either is."""
        return any(
            is_true(self.ad.value(f"Stream{attribute}")) and self.merged(other) == self.merged(stream)
            for other, attribute in _STREAM_ATTRIBUTES.items()
        )

    @property
    def appends(self) -> bool:
        """Whether a run adds to the streams of the run before, where those are still there."""
        return self.keeps_streams and (self.job.matches > 1 or self._erases_streams is False)

    @property
    def _erases_streams(self) -> object:
        return self.ad.value("EraseOutputAndErrorOnRestart")

    @property
    def keeps_streams(self) -> bool:
        erases = self._erases_streams
        return erases is False or (erases is not True and checkpoints.are_wanted(self.ad))

    def stream_path(self, stream: str) -> str:
        """The path that the process writes to. The spool keeps even a stream that the user did not name."""
        name = self._stream_as_given(self.merged(stream))
        if not name and self.route is not Route.KEPT:
            return os.devnull
        if name and (not self._transfers(_STREAM_ATTRIBUTES[stream]) or self._is_on_machine(name)):
            return self._in_place(name)
        if self.route is Route.DIRECT and self._is_streamed(stream) and not self._is_url(name):
            return posixpath.join(self.folder, name)
        return f"{SCRATCH}/_condor_{self.merged(stream)}"

    def _names(self, attribute: str) -> list[str]:
        return [name for name in map(str.strip, self.text(attribute).split(",")) if name]

    def _name_on_arrival(self, name: str, keeps_path: bool = False) -> str:
        """A transferred file's path at its destination. Empty for a folder of which only the contents go."""
        plain = posixpath.normpath(name)
        is_below_folder = not name.startswith("/") and plain != "." and plain.partition("/")[0] != ".."
        if is_below_folder and (keeps_path or is_true(self.ad.value("PreserveRelativePaths"))):
            return plain
        last = posixpath.basename(name)
        return "" if last in (".", "..") else last

    def inputs(self) -> list[Source]:
        """The files to fetch: by the names given in an upload, or else by their paths where submitted."""
        environment = self.environment()
        return [*self._own_inputs(), *(environment.sources if environment else ())]

    def environment(self) -> EnvironmentPlan | None:
        name = self.text("EnvironmentFile")
        if not name:
            return None
        if self.route is None or self._is_on_machine(name):
            return EnvironmentPlan(posixpath.join(self.folder, name), self.folder)
        named = self._names("EnvironmentInputs")
        node_folder = self.ad.text("DAGNodeDirectory") or ""
        return environment_plan.sent(name, named, self.input_folder, self._own_inputs(), node_folder)

    @property
    def input_folder(self) -> str:
        """Where the relative paths of inputs start."""
        cluster = self.job.cluster
        return self.folder if cluster.spooled or cluster.access_point_id else ""

    def _own_inputs(self) -> list[Source]:
        return [source for source in self._all_inputs() if not self._is_url(source.path)]

    def _input(self, path: str, name: str, program: bool = False) -> Source:
        if self._is_url(path):
            return Source(path, urls.file_name(path), program)
        return Source(posixpath.join(self.input_folder, path), name, program)

    def _all_inputs(self) -> list[Source]:
        sources = [self._input(name, self._name_on_arrival(name)) for name in self._names("TransferInput")]
        if self.ad.get("transferplugins"):
            plugins = parse_plugins(self.text("TransferPlugins")).values()
            sources += [self._input(path, posixpath.basename(path), program=True) for path in plugins]
        for attribute, is_transferred in (
            ("In", self._transfers_input),
            ("Cmd", self._transfers("Executable")),
        ):
            if is_transferred:
                path = self.text(attribute)
                sources.append(self._input(path, posixpath.basename(path), program=attribute == "Cmd"))
        return list(dict.fromkeys(sources))

    def outputs(self) -> list[Source] | None:
        """The files to send back. None stands for whatever is new in the scratch folder."""
        if self.ad.text("TransferOutput") is None:
            return None if self.directory is None else []
        return [
            Source(name, self._output_name(name)) for name in dict.fromkeys(self._names("TransferOutput"))
        ]

    def _output_name(self, name: str) -> str:
        """As in HTCondor, an output keeps its path below output_destination. A remap knows it by its name."""
        usual = self._name_on_arrival(name)
        if not (self.has_urls and self.text("OutputDestination")):
            return usual
        return self._name_on_arrival(
            name, keeps_path=usual not in parse_remaps(self.text("TransferOutputRemaps"))
        )

    def destination(self) -> Destination:
        """Where the outputs are to be written."""
        remaps = parse_remaps(self.text("TransferOutputRemaps"))
        remaps = {name: target for name, target in remaps.items() if not self._is_url(target)}
        streams = {
            stream: self.stream_name(stream) or stream
            for stream in _STREAM_ATTRIBUTES
            if self.merged(stream) == stream and (self.route is Route.KEPT or self._comes_back(stream))
        }
        folder = posixpath.join(self.folder, self.text("OutputDirectory"))
        return Destination(folder=folder, remaps=remaps, streams=streams)

    def _comes_back(self, stream: str) -> bool:
        return self.stream_path(stream).startswith(SCRATCH) and not self.stream_url(stream)

    def url_transfer(self) -> UrlTransfer | None:
        if not self.has_urls:
            return None
        inputs = [source for source in self._all_inputs() if self._is_url(source.path)]
        streams = {stream: self.stream_url(stream) for stream in set(map(self.merged, _STREAM_ATTRIBUTES))}
        return url_plans.url_transfer(
            self.text, inputs, {stream: url for stream, url in streams.items() if url}
        )

    def transfer(self) -> Transfer | None:
        """All that the agent needs to move the job's files. None if they do not move."""
        by_url = self.url_transfer()
        if by_url:
            url_plans.check(by_url, has_scratch_folder=self.route is not None)
        if self.route is None:
            return None
        when = (self.ad.text("WhenToTransferOutput") or "").upper()
        destination = self.destination()
        streamed = [*filter(self._is_streamed, destination.streams)] if self.route is Route.RELAYED else []
        keeps_work = when == "ON_EXIT_OR_EVICT"
        takes_checkpoints = checkpoints.are_wanted(self.ad)
        in_scratch = destination.streams | by_url.streams if by_url else destination.streams
        outlast_a_run = list(in_scratch) if keeps_work or takes_checkpoints else streamed
        is_dag_node = bool(self.text("DAGNodeName"))
        return Transfer(
            route=self.route,
            inputs=self.inputs(),
            outputs=self.outputs(),
            with_folders=is_true(self.ad.value("TransferOutputFolders")),
            follows_input=self.follows_input,
            destination=destination,
            streamed=streamed,
            only_with_exit_code=int(self.ad.success_code) if when == "ON_SUCCESS" else None,
            keeps_work=keeps_work,
            saved_streams=outlast_a_run if self.keeps_streams else [],
            takes_checkpoints=takes_checkpoints,
            checkpoint_files=self._checkpoint_files() if takes_checkpoints else None,
            urls=by_url,
            ran_before=self.job.matches > 1,
            passes_streams_on=is_dag_node and any(map(self.stream_name, destination.streams)),
            shared_by=self.job.cluster_id if self.job.cluster.size > 1 else None,
            most_input_bytes=self._limit("MaxTransferInputMB"),
            most_output_bytes=self._limit("MaxTransferOutputMB"),
        )

    def _checkpoint_files(self) -> list[str] | None:
        if self.ad.text("TransferCheckpoint") is None:
            return None
        names = self._names("TransferCheckpoint")
        if outside := next(filter(leaves_folder, names), None):
            raise BadInput(f"TransferCheckpoint names '{outside}', which is not inside the job's own folder.")
        return names

    def _limit(self, attribute: str) -> int | None:
        megabytes = self.ad.number(attribute)
        return int(megabytes * 2**20) if megabytes is not None and 0 <= megabytes < 2**32 else None
