"""Connecting a stream to a Unix socket in a run's folder, or to a TCP port that the run listens on."""

import asyncio
import os
import socket

from caraway.agent.runs.live_run import Run
from caraway.agent.runs.manager import Runs
from caraway.errors import BadInput, CarawayError, NotAllowed, NotFound
from caraway.protocol.multiplexing import LARGEST_PIECE, Stream
from caraway.protocol.pumps import splice
from caraway.protocol.streams import Port

CONNECT_SECONDS = 10


async def serve(runs: Runs, run: Run, request: Port, stream: Stream) -> None:
    """Raises NotFound if nothing of the run's listens there."""
    connection = await connect(runs, run, request)
    reader, writer = await asyncio.open_connection(sock=connection, limit=LARGEST_PIECE)
    try:
        await splice(stream, reader, writer)
        writer.close()
        await writer.wait_closed()
    except OSError as error:
        raise CarawayError(f"The connection inside the job broke: {error.strerror}.") from None
    finally:
        if not writer.is_closing() or writer.transport.get_write_buffer_size():
            writer.transport.abort()


async def connect(runs: Runs, run: Run, request: Port) -> socket.socket:
    if not request.socket:
        raise BadInput("Name a socket.")
    return await asyncio.to_thread(_connect_to_socket, run, request.socket)


def _connect_to_socket(run: Run, name: str) -> socket.socket:
    """By way of a descriptor, so that no link leads out of the folder and the path may be of any length."""
    if not (run.account and run.folder):
        raise NotFound("The job has no folder.")
    folder = os.path.realpath(run.folder)
    try:
        with run.account.acting():
            descriptor = os.open(os.path.join(folder, name), os.O_PATH)
            try:
                handle = f"/proc/self/fd/{descriptor}"
                if not os.readlink(handle).startswith(folder + "/"):
                    raise NotAllowed(f"{name} is outside the job's scratch folder.")
                return _connected(socket.socket(socket.AF_UNIX), handle)
            finally:
                os.close(descriptor)
    except OSError as error:
        raise NotFound(f"Nothing listens at {name} in the job's folder: {error.strerror or error}.") from None


def _connected(connection: socket.socket, address: str | tuple[str, int]) -> socket.socket:
    try:
        connection.settimeout(CONNECT_SECONDS)
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection
