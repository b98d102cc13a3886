"""Telling the server what this machine can run, as each part of the agent finds out by trying."""

import asyncio
import logging

from websockets.asyncio.client import ClientConnection

from caraway import protocol

logger = logging.getLogger(__name__)


class Capabilities:
    """Keeps `hardware.capabilities`, which each Hello carries. Call its methods on the event loop."""

    def __init__(self, hardware: protocol.Hardware) -> None:
        self._known = hardware.capabilities
        self._changed = asyncio.Event()

    def set(self, name: str, capability: protocol.Capability | None) -> None:
        """Advertise a capability under the name that the machine's page shows. None withdraws it."""
        if self._known.get(name) == capability:
            return
        if capability is None:
            del self._known[name]
        else:
            self._known[name] = capability
            if capability.error:
                logger.warning("%s cannot be used: %s", name, capability.error)
        self._changed.set()

    def note_hello(self) -> None:
        """Call it as a Hello is sent, which has all the changes so far."""
        self._changed.clear()

    async def report_changes(self, socket: ClientConnection) -> None:
        """Runs for as long as one connection lasts."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            await socket.send(protocol.encode(protocol.CapabilitiesChanged(capabilities=self._known)))
