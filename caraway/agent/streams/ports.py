"""Joining a stream to a TCP port that a run listens on, or to a Unix socket in its folder."""

import asyncio
import socket
from collections.abc import Callable
from weakref import WeakValueDictionary

from caraway.agent.runs.live_run import Run
from caraway.agent.runs.manager import Runs
from caraway.agent.streams import listeners
from caraway.agent.supervisor import processes
from caraway.errors import BadInput, CarawayError, NotFound
from caraway.protocol.multiplexing import LARGEST_PIECE, Stream
from caraway.protocol.pumps import splice
from caraway.protocol.streams import Port

# One at a time for each run, so that a burst of connections leaves threads for runs that start and end
_connecting = WeakValueDictionary[int, asyncio.Lock]()


async def serve(
    runs: Runs, run: Run, request: Port, stream: Stream, on_input: Callable[[], None] = lambda: None
) -> None:
    """Raises NotFound if nothing of the run's listens there."""
    if request.only_watch:
        await stream.closed()
        return
    connection = await connect(runs, run, request)
    reader, writer = await asyncio.open_connection(sock=connection, limit=LARGEST_PIECE)
    try:
        await splice(stream, reader, writer, on_input)
        writer.close()
        await writer.wait_closed()
    except OSError as error:
        raise CarawayError(f"The connection inside the job broke: {error.strerror}.") from None
    finally:
        if not writer.is_closing() or writer.transport.get_write_buffer_size():
            writer.transport.abort()


async def connect(runs: Runs, run: Run, request: Port) -> socket.socket:
    if bool(request.socket) == bool(request.port):
        raise BadInput("Name either a port or a socket.")
    if not (run.account and run.folder):
        raise NotFound("The job has no folder.")
    account, port = run.account, request.port
    async with _connecting.setdefault(run.spec.id, asyncio.Lock()):
        if request.socket:
            return await asyncio.to_thread(listeners.connect_to_socket, account, run.folder, request.socket)
        return await asyncio.to_thread(lambda: listeners.connect_to_port(account, _pids(runs, run), port))


def _pids(runs: Runs, run: Run) -> list[int]:
    return processes.with_descendants(processes.roots_of_run(runs.supervisor.connection.pid, run.spec.id))
