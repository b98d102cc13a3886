"""The tasks that keep user logs written. Each runs for as long as one connection lasts."""

import asyncio
import itertools
import logging

from websockets.asyncio.client import ClientConnection

from caraway import protocol
from caraway.agent.user_logs.writer import UserLogs

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
QUIET_TURNS = 15  # of those, between tries of the logs that have waited for over a day with no new event


async def write_batches(
    logs: UserLogs, socket: ClientConnection, batches: asyncio.Queue[list[protocol.LogEntry]]
) -> None:
    while True:
        cursor = await _append(logs, await batches.get())
        await socket.send(protocol.encode(protocol.LogWritten(cursor=cursor)))


async def retry_unwritten(logs: UserLogs) -> None:
    """What a crash left over, and then the events whose logs could not be written."""
    for turn in itertools.count():
        if logs.troubles or turn % QUIET_TURNS == 0:
            await _append(logs, [])
        await asyncio.sleep(RETRY_SECONDS)


async def _append(logs: UserLogs, batch: list[protocol.LogEntry]) -> tuple[int, int]:
    """Waits out trouble with the agent's own disk, which a new connection would not mend."""
    last_trouble = ""
    while True:
        try:
            cursor = await asyncio.to_thread(logs.write, batch)
        except OSError as error:
            if (trouble := error.strerror or str(error)) != last_trouble:
                logger.error("Cannot write %s: %s. User logs wait for it.", logs.path, trouble)
            last_trouble = trouble
            await asyncio.sleep(RETRY_SECONDS)
        else:
            if last_trouble:
                logger.info("User logs are written again.")
            return cursor
