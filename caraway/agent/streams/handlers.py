"""Serving streams. A new kind is a case of `serve`, which imports its module only when it is asked for."""

from functools import partial

from caraway.agent.runs.live_run import Run
from caraway.agent.runs.manager import Runs
from caraway.agent.streams.entered_runs import started_run
from caraway.protocol import reads
from caraway.protocol.multiplexing import Stream
from caraway.protocol.streams import PageReport, Port, StreamRequest, TerminalRequest


class Handlers:
    """Outlives the streams and their connection, and so may keep what must."""

    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self._reporting: set[int] = set()  # runs whose pages report their use

    async def serve(self, request: StreamRequest, stream: Stream) -> None:
        """Returning ends the stream, and a CarawayError goes to its other end. Cancelled if that end goes."""
        match request:
            case TerminalRequest():
                await self.runs.terminals.serve(request, stream)
            case reads.Read():
                from caraway.agent.reads.serving import send_file

                await send_file(self.runs, request, stream)
            case _ if isinstance(request, reads.Look):
                from caraway.agent.reads.serving import send_answer

                await send_answer(self.runs, request, stream)
            case reads.FeedInput():
                await self.runs.programs.inputs.serve(request.run, stream)
            case Port():
                from caraway.agent.streams import ports

                run = started_run(self.runs, request.run)
                await ports.serve(self.runs, run, request, stream, partial(self._note_traffic, run, request))
            case PageReport():
                run = started_run(self.runs, request.run)
                self._reporting = {request.run, *filter(self.runs.live.__contains__, self._reporting)}
                if request.was_used:
                    run.note_use()

    def _note_traffic(self, run: Run, request: Port) -> None:
        """A page's traffic counts as use only if the page cannot report, as under a strict content policy."""
        if not (request.is_for_page and request.run in self._reporting):
            run.note_use()
