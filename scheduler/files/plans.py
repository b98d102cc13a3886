"""What a job's ad says about its files: where it runs, what it is given, and what comes back to where."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from caraway.errors import BadInput
from caraway.language.classads import Unsafe
from caraway.language.submit.match_time import substitute
from caraway.language.values import is_true
from caraway.protocol import SCRATCH, Destination, Route, Source, Transfer
from scheduler.jobs.ads import JobAd
from scheduler.models import Job
from scheduler.models.submissions import Universe

_STREAM_ATTRIBUTES = {"stdout": "Out", "stderr": "Err"}
_REMAP = re.compile(r"((?:\\.|[^\\=;])*+)=((?:\\.|[^\\;])*+)")


class FilePlan:
    """`domains` are the FileSystemDomains of the job's machine and of its access point."""

    def __init__(
        self, job: Job, machine_ad: Mapping[str, str] | None = None, domains: tuple[str, str] = ("", "")
    ) -> None:
        self.job, self.ad, self._machine_ad = job, JobAd(job), machine_ad or {}
        self.folder = self.text("Iwd")
        self.route = self._route(shares_files=domains[0] == domains[1])

    def text(self, name: str) -> str:
        value = self.ad.value(name)
        if isinstance(value, Unsafe):
            raise BadInput(value.explained(name))
        return substitute(value if isinstance(value, str) else "", self.ad, self._machine_ad)

    def _route(self, shares_files: bool) -> Route | None:
        """None: the job uses the access point's files where they are."""
        cluster, should = self.job.cluster, self._should_transfer
        if cluster.spooled or cluster.access_point_id is None:
            return Route.KEPT
        if cluster.universe == Universe.GRID:
            return Route.RELAYED
        if should == "NO" or cluster.universe == Universe.LOCAL or (shares_files and should != "YES"):
            return None
        return Route.DIRECT if shares_files else Route.RELAYED

    @property
    def _should_transfer(self) -> str:
        return (self.ad.text("ShouldTransferFiles") or "").upper()

    @property
    def _uses_machines_paths(self) -> bool:
        """Sent as text, without asking for transfer: its paths are those of the machine that runs it."""
        return self.route is Route.KEPT and not self.job.cluster.spooled and self._should_transfer != "YES"

    @property
    def directory(self) -> str | None:
        """Where it runs. None is the scratch folder."""
        stays = self.route is None or (self._uses_machines_paths and not self._names("TransferInput"))
        return self._elsewhere or self.folder or None if stays else None

    @property
    def _elsewhere(self) -> str:
        """remote_initialdir, which moves the process and not its standard streams."""
        given = self.text("RemoteIwd") if self.route is None else ""
        return given and posixpath.join(self.folder, given)

    def _in_place(self, path: str) -> str:
        return posixpath.join(self.folder, path) if path and self._elsewhere else path

    def _transfers(self, what: str) -> bool:
        return self.route is not None and self.ad.value(f"Transfer{what}") is not False

    def _stays(self, path: str) -> bool:
        return self._uses_machines_paths and (path.startswith("/") or self.directory is not None)

    @property
    def executable(self) -> str:
        path = self.text("Cmd")
        return f"{SCRATCH}/{posixpath.basename(path)}" if self._transfers("Executable") else path

    @property
    def _input_travels(self) -> bool:
        path = self.text("In")
        return path not in ("", os.devnull) and self._transfers("In") and not self._stays(path)

    @property
    def input(self) -> str:
        path = self.text("In")
        return f"{SCRATCH}/{posixpath.basename(path)}" if self._input_travels else self._in_place(path)

    @property
    def follows_input(self) -> bool:
        """Whether its standard input is what `caraway run` sends while it runs."""
        if self.route is not Route.KEPT or self.job.cluster.universe == Universe.GRID:
            return False
        return is_true(self.ad.value("InputFromClient")) and self.text("In") in ("", os.devnull)

    def stream_name(self, stream: str) -> str:
        """The path that the user gave for it, if any."""
        path = self.text(_STREAM_ATTRIBUTES[stream])
        return "" if path == os.devnull else path

    def merged(self, stream: str) -> str:
        """The stream that holds this one's bytes: the two are one if they go to one file."""
        if stream == "stdout" or not (name := self.stream_name(stream)):
            return stream
        is_same = PurePosixPath(self.folder, name) == PurePosixPath(self.folder, self.stream_name("stdout"))
        return "stdout" if is_same else stream

    def _is_streamed(self, stream: str) -> bool:
        """Two that go to one file are streamed if either is."""
        return any(
            is_true(self.ad.value(f"Stream{attribute}")) and self.merged(other) == self.merged(stream)
            for other, attribute in _STREAM_ATTRIBUTES.items()
        )

    @property
    def appends(self) -> bool:
        """Whether a run adds to the streams of the one before, wherever those last."""
        return self.ad.value("EraseOutputAndErrorOnRestart") is False

    def stream_path(self, stream: str) -> str:
        """What the process writes to. With no access point, even a stream with no name is kept."""
        name = self.stream_name(self.merged(stream))
        if not name and self.route is not Route.KEPT:
            return os.devnull
        if name and (not self._transfers(_STREAM_ATTRIBUTES[stream]) or self._stays(name)):
            return self._in_place(name)
        if self.route is Route.DIRECT and self._is_streamed(stream):
            return posixpath.join(self.folder, name)
        return f"{SCRATCH}/_condor_{self.merged(stream)}"

    def _names(self, attribute: str) -> list[str]:
        return [name for name in map(str.strip, self.text(attribute).split(",")) if name]

    def _arrives_as(self, name: str) -> str:
        plain = posixpath.normpath(name)
        inside = not name.startswith("/") and plain != "." and plain.partition("/")[0] != ".."
        if inside and is_true(self.ad.value("PreserveRelativePaths")):
            return plain
        last = posixpath.basename(name)
        return "" if last in (".", "..") else last

    def inputs(self) -> list[Source]:
        """Uploads go by the names that they were given, and all else by its path at the submitter's."""
        cluster = self.job.cluster
        folder = self.folder if cluster.spooled or cluster.access_point_id else ""
        sources = [
            Source(posixpath.join(folder, name), self._arrives_as(name))
            for name in self._names("TransferInput")
        ]
        for attribute, travels in (("In", self._input_travels), ("Cmd", self._transfers("Executable"))):
            if travels:
                path = posixpath.join(folder, self.text(attribute))
                sources.append(Source(path, posixpath.basename(path), program=attribute == "Cmd"))
        return list(dict.fromkeys(sources))

    def outputs(self) -> list[Source] | None:
        if self.ad.text("TransferOutput") is None:
            return None if self.directory is None else []
        return [Source(name, self._arrives_as(name)) for name in dict.fromkeys(self._names("TransferOutput"))]

    def destination(self) -> Destination:
        remaps = {
            _unescaped(name).rstrip("/"): _unescaped(target)
            for entry in re.split(r"(?<!\\);", self.text("TransferOutputRemaps"))
            if (remap := _REMAP.fullmatch(entry))
            for name, target in [remap.groups()]
        }
        streams = {
            stream: self.stream_name(stream) or stream
            for stream in _STREAM_ATTRIBUTES
            if self.merged(stream) == stream
            and (self.route is Route.KEPT or self.stream_path(stream).startswith(SCRATCH))
        }
        folder = posixpath.join(self.folder, self.text("OutputDirectory"))
        return Destination(folder=folder, remaps=remaps, streams=streams)

    def transfer(self) -> Transfer | None:
        if self.route is None:
            return None
        when, destination = (self.ad.text("WhenToTransferOutput") or "").upper(), self.destination()
        success = int(self.ad.number("JobSuccessExitCode") or 0)
        streamed = [*filter(self._is_streamed, destination.streams)] if self.route is Route.RELAYED else []
        keeps_work = when == "ON_EXIT_OR_EVICT"
        lasting = list(destination.streams) if keeps_work else streamed
        return Transfer(
            route=self.route,
            inputs=self.inputs(),
            outputs=self.outputs(),
            with_folders=is_true(self.ad.value("TransferOutputFolders")),
            follows_input=self.follows_input,
            destination=destination,
            streamed=streamed,
            only_with_exit_code=success if when == "ON_SUCCESS" else None,
            keeps_work=keeps_work,
            saved_streams=lasting if self.appends else [],
            ran_before=self.job.matches > 1,
            passes_streams_on=bool(self.text("DAGNodeName"))
            and any(map(self.stream_name, destination.streams)),
            shared_by=self.job.cluster_id if self.job.cluster.size > 1 else None,
            most_input_bytes=self._limit("MaxTransferInputMB"),
            most_output_bytes=self._limit("MaxTransferOutputMB"),
        )

    def _limit(self, attribute: str) -> int | None:
        megabytes = self.ad.number(attribute)
        return int(megabytes * 2**20) if megabytes is not None and 0 <= megabytes < 2**32 else None


def _unescaped(text: str) -> str:
    return re.sub(r"\\([;=\\])", r"\1", text.strip())
