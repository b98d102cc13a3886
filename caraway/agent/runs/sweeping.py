"""Deleting the scratch folders of runs that have been reported."""

import asyncio

from caraway.agent.disk.tally import Tally
from caraway.agent.scratch import FEW_FILES, ScratchSpace

GATHERING_SECONDS = 0.03
SMALL_KB = 256  # so little that no other run is waiting for the room


class Sweeper:
    """Small folders are deleted together, since handing one to a thread costs more than deleting it."""

    def __init__(self, space: ScratchSpace) -> None:
        self._space = space
        self._gathered: list[str] = []
        self._next_sweep: asyncio.Task[None] | None = None

    async def remove(self, folder: str, size: Tally) -> None:
        """Return once the folder is gone. One that was never counted has a `size` of nothing."""
        if 0 < size.files < FEW_FILES and size.kb <= SMALL_KB:
            self._gathered.append(folder)
            self._next_sweep = self._next_sweep or asyncio.create_task(self._sweep())
            await self._next_sweep
        else:
            await asyncio.to_thread(self._space.remove_folder, folder)

    async def _sweep(self) -> None:
        await asyncio.sleep(GATHERING_SECONDS)
        folders, self._gathered = self._gathered, []
        self._next_sweep = None
        await asyncio.to_thread(self._remove_all, folders)

    def _remove_all(self, folders: list[str]) -> None:
        for folder in folders:
            self._space.remove_folder(folder)
