"""What a job's ad says about its files: what it is given, and what comes back to where."""

from __future__ import annotations

import posixpath

from caraway.errors import BadInput
from caraway.language import urls
from caraway.language.interactive import is_interactive
from caraway.language.submit.commands.checkpoints import leaves_folder
from caraway.language.submit.file_lists import parse_plugins, parse_remaps
from caraway.language.values import is_true
from caraway.protocol import SCRATCH, Destination, Route, Source, Transfer, UrlTransfer
from scheduler.files import checkpoints, environment_plan, url_plans
from scheduler.files.environment_plan import EnvironmentPlan
from scheduler.files.stream_plans import STREAM_ATTRIBUTES, StreamPlan


class FilePlan(StreamPlan):
    """Works out one job's paths and transfers from its ad."""

    @property
    def executable(self) -> str:
        path = self.text("Cmd")
        return f"{SCRATCH}/{urls.file_name(path)}" if self._transfers("Executable") else path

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
            for stream in STREAM_ATTRIBUTES
            if self.merged(stream) == stream and (self.route is Route.KEPT or self._comes_back(stream))
        }
        folder = posixpath.join(self.folder, self.text("OutputDirectory"))
        return Destination(folder=folder, remaps=remaps, streams=streams)

    def url_transfer(self) -> UrlTransfer | None:
        if not self.has_urls:
            return None
        inputs = [source for source in self._all_inputs() if self._is_url(source.path)]
        streams = {stream: self.stream_url(stream) for stream in set(map(self.merged, STREAM_ATTRIBUTES))}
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
        keeps_work = when == "ON_EXIT_OR_EVICT" or is_interactive(self.ad)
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
            may_lack_outputs=is_interactive(self.ad),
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
