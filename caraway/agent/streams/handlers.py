"""Serving streams. A new kind is a case of `serve`, which imports its module only when it is asked for."""

from caraway.agent.runs.manager import Runs
from caraway.agent.streams.entered_runs import started_run
from caraway.protocol import reads
from caraway.protocol.multiplexing import Stream
from caraway.protocol.streams import Port, StreamRequest, TerminalRequest


class Handlers:
    """Outlives the streams and their connection, and so may keep what must."""

    def __init__(self, runs: Runs) -> None:
        self.runs = runs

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
                await ports.serve(self.runs, run, request, stream, on_input=run.note_use)
