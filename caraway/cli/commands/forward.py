"""caraway forward"""

from __future__ import annotations

import asyncio
import os
import socket
import struct
import sys
from contextlib import AsyncExitStack, suppress
from functools import partial

from caraway import tcp_sockets
from caraway.cli.flags import Flag, parse
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.selection import POOL_FLAGS, client_for, is_job_id, one_job
from caraway.client.rest import Client
from caraway.client.streams import PIECE_BYTES, open_job_stream
from caraway.client.transport import PoolUnreachable
from caraway.errors import BadInput, CarawayError, Conflict
from caraway.protocol.pumps import splice

USAGE = """caraway forward [FLAG...] JOB LOCAL_PORT:JOB_PORT...
Brings ports of your running job to 127.0.0.1 here, until the job ends or you press Ctrl-C. One number stands
for both ports, and a LOCAL_PORT of 0 picks a free one. JOB_PORT may be the path of a Unix socket in the job's
scratch folder, such as ./db.sock."""
FLAGS = (Flag("any|one", "Let the other accounts of this machine connect too"), *POOL_FLAGS)
HOST = "127.0.0.1"
RETRY_SECONDS = 1.0

Target = dict[str, int | str]


def _port(word: str, least: int) -> int:
    if not (word.isascii() and word.isdigit() and len(word) < 6 and least <= int(word) < 65536):
        raise BadInput(f"{word!r} is not a port, which is a number from 1 to 65535.")
    return int(word)


def _pair(word: str) -> tuple[int, Target]:
    local, colon, remote = word.partition(":")
    if ":" in remote:
        raise BadInput(f"{word!r} has too many parts. Give LOCAL_PORT:JOB_PORT, with no host.")
    target: Target = {"socket": remote} if "/" in remote else {"port": _port(remote if colon else local, 1)}
    return _port(local, 0), target


def _stranger(writer: asyncio.StreamWriter) -> str:
    """Who made the connection, unless that is this account or root, or the system does not tell."""
    port = writer.get_extra_info("sockname")[1]
    peer = writer.get_extra_info("peername") or ("", 0)
    for each in tcp_sockets.on_port(peer[1]):
        if each.remote_port == port and each.inode and str(each.address) == peer[0]:
            return "" if each.uid in (0, os.geteuid()) else f"uid {each.uid}"
    return "a program that had already closed it" if any(tcp_sockets.on_port(port)) else ""


class _Forwarder:
    def __init__(self, client: Client, job: str, admits_anyone: bool) -> None:
        self.client = client
        self.job = job
        self.admits_anyone = admits_anyone

    async def run(self, pairs: list[tuple[int, Target]]) -> None:
        async with AsyncExitStack() as closing:
            lines = []
            for port, target in pairs:
                try:
                    server = await asyncio.start_server(
                        partial(self._serve, target), HOST, port, limit=PIECE_BYTES
                    )
                except OSError as error:
                    cause = os.strerror(error.errno or 0)
                    raise CarawayError(
                        f"Cannot listen on port {port} here: {cause}. Choose another."
                    ) from None
                closing.callback(server.close)
                ((kind, name),) = target.items()
                local = server.sockets[0].getsockname()[1]
                lines.append(f"Forwarding {HOST}:{local} to {kind} {name} of job {self.job}.")
            await self._watch_job(pairs[0][1], "\n".join(lines))

    async def _watch_job(self, target: Target, greeting: str) -> None:
        """Return once the job has ended. Raises if it could not be entered at the first try."""
        was_open = is_open = False
        while True:
            try:
                async with open_job_stream(
                    self.client, self.job, "port", target | {"only_watch": True}
                ) as watch:
                    print_stdout("Connected again." if was_open else greeting)
                    sys.stdout.flush()
                    was_open = is_open = True
                    await watch.read()
            except PoolUnreachable as error:
                if not was_open:
                    raise
                if is_open:
                    print_stderr(f"{error} Trying again.")
                is_open = False
            except Conflict as error:
                if not was_open:
                    raise
                print_stderr(str(error))
                return
            await asyncio.sleep(RETRY_SECONDS)

    async def _serve(
        self, target: Target, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            if not self.admits_anyone and (stranger := _stranger(writer)):
                if not stranger.startswith("uid") and not await reader.read(1):  # a probe of the port
                    return
                raise CarawayError(f"Refused a connection from {stranger}. -anyone lets all accounts in.")
            async with open_job_stream(self.client, self.job, "port", target) as stream:
                await splice(stream, reader, writer)
                writer.close()
                await stream.closed()
        except CarawayError as error:
            print_stderr(str(error))
        except (OSError, asyncio.CancelledError):  # the local program has left, or this one is ending
            pass
        finally:
            if not writer.is_closing():
                _reset(writer)


def _reset(writer: asyncio.StreamWriter) -> None:
    """End the connection with an error, so that a part of an answer does not pass for the whole."""
    with suppress(OSError):
        writer.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
        )
    writer.transport.abort()


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if len(arguments.words) < 2 or not is_job_id(arguments.words[0]):
        raise BadInput("Name a job and its ports, as in `caraway forward 5.0 8080:6006`.")
    job, *words = arguments.words
    pairs = [_pair(word) for word in words]
    asyncio.run(_Forwarder(client_for(arguments), one_job(job), "anyone" in arguments).run(pairs))
    return 0
