"""The tasks that keep user logs written. Each runs for as long as one connection lasts."""

import asyncio
import itertools
import logging

from websockets.asyncio.client import ClientConnection

from caraway import protocol
from caraway.agent.user_logs.writer import UserLogs

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
QUIET_PASSES = 15  # between tries of the logs that have waited for over a day with no new event


async def write_batches(
    logs: UserLogs, socket: ClientConnection, batches: asyncio.Queue[list[protocol.LogEntry]]
) -> None:
    while True:
        cursor = await _append(logs, await batches.get())
        await socket.send(protocol.encode(protocol.LogWritten(cursor=cursor)))


async def retry_unwritten(logs: UserLogs) -> None:
    """Keep trying to write what a crash left over, and the events in the backlog."""
    for passes in itertools.count():
        if logs.errors or passes % QUIET_PASSES == 0:
            await _append(logs, [])
        await asyncio.sleep(RETRY_SECONDS)


async def _append(logs: UserLogs, batch: list[protocol.LogEntry]) -> tuple[int, int]:
    """Write a batch. An error of the agent's own disk is waited out, since reconnecting would not fix it."""
    last_error = ""
    while True:
        try:
            cursor = await asyncio.to_thread(logs.write, batch)
        except OSError as failure:
            error = failure.strerror or str(failure)
            if error != last_error:
                logger.error("Cannot write %s: %s. User logs wait for it.", logs.path, error)
            last_error = error
            await asyncio.sleep(RETRY_SECONDS)
        else:
            if last_error:
                logger.info("User logs are written again.")
            return cursor
