"""The signals that stop or restart the agent."""

import asyncio
import signal
from collections.abc import Callable

from caraway import restarting


class Signals:
    """Keeps those that come while the agent starts. To die of one would leave inherited jobs running."""

    def __init__(self) -> None:
        is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        self._numbers = [each for each in restarting.SIGNALS if each != signal.SIGHUP or not is_under_nohup]
        self._kept: list[int] = []
        for number in self._numbers:
            signal.signal(number, self._keep)
        restarting.unblock_signals()

    def _keep(self, number: int, _frame: object) -> None:
        self._kept.append(number)
        if number in (signal.SIGTERM, signal.SIGINT):  # a second one ends a start that hangs
            signal.signal(number, signal.SIG_DFL)

    def pass_to(self, handler: Callable[[int], None]) -> None:
        """Have the event loop call the handler for each signal, beginning with those that were kept."""
        loop = asyncio.get_running_loop()
        for number in self._numbers:
            loop.add_signal_handler(number, handler, number)
        for kept in self._kept:
            handler(kept)
