"""What a job's ad says about its standard input, output and error."""

from __future__ import annotations

import os
import posixpath
from pathlib import PurePosixPath

from caraway.language import urls
from caraway.language.values import is_true
from caraway.protocol import SCRATCH, Route
from scheduler.files import checkpoints, url_plans
from scheduler.files.route_plans import RoutePlan
from scheduler.models.submissions import Universe

STREAM_ATTRIBUTES = {"stdout": "Out", "stderr": "Err"}


class StreamPlan(RoutePlan):
    """The part of a FilePlan that is about the streams."""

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
        path = self.text(STREAM_ATTRIBUTES[stream])
        return "" if path == os.devnull else path

    def stream_url(self, stream: str) -> str:
        """The URL that a stream is sent to, or the empty string."""
        given = self._stream_as_given(stream) if self.has_urls else ""
        if not (urls.is_url(given) and self._transfers(STREAM_ATTRIBUTES[stream])):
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
            for other, attribute in STREAM_ATTRIBUTES.items()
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
        if name and (not self._transfers(STREAM_ATTRIBUTES[stream]) or self._is_on_machine(name)):
            return self._in_place(name)
        if self.route is Route.DIRECT and self._is_streamed(stream) and not self._is_url(name):
            return posixpath.join(self.folder, name)
        return f"{SCRATCH}/_condor_{self.merged(stream)}"

    def _comes_back(self, stream: str) -> bool:
        return self.stream_path(stream).startswith(SCRATCH) and not self.stream_url(stream)
