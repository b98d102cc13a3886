"""An agent's runs, with a real supervisor and real processes, and no server."""

import asyncio
import itertools
import random
from pathlib import Path
from unittest.mock import Mock

from caraway.agent.accounts import AccountFinder, describe_accounts
from caraway.agent.runs.manager import Runs
from caraway.agent.scratch import ScratchSpace
from caraway.agent.supervisor.client import SupervisorClient
from caraway.protocol import Orders, RunSpec


def new_number():
    return 1 << 29 | random.getrandbits(28)


class RealAgent:
    """Make it inside a running loop, and use it in a `with`. One with a `number` can be taken over."""

    def __init__(self, folder: Path, first_uid=60600, number=None):
        folder.mkdir(exist_ok=True)
        self.supervisor = SupervisorClient(number or new_number(), folder if number else None)
        in_use = [each.record.get("folder") or "" for each in self.supervisor.inherited.values()]
        self.space = ScratchSpace(folder, folder, in_use)
        self.supervisor.renew(2.0**31, 60)
        self.results, self.ids = {}, itertools.count(1)
        outbox = Mock(journal=Mock(entries={}), ended=self._ended)
        self.accounts = AccountFinder(describe_accounts(allow_root=True, run_others_as_self=True), first_uid)
        self.runs = Runs(self.supervisor, self.accounts, self.space, outbox, Mock())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.supervisor.close()
        self.space.close()

    def _ended(self, result, can_wait=False):
        self.results[result.run].set_result(result)

    async def run(self, executable, *arguments, **fields):
        """Its Ended. It runs as the agent's own account, unless `account` is given."""
        fields = {"account": self.accounts.rules.own} | fields
        spec = RunSpec(id=next(self.ids), job="1.0", executable=executable, arguments=[*arguments], **fields)
        self.results[spec.id] = asyncio.get_running_loop().create_future()
        self.runs.obey(Orders(start=[spec]))
        async with asyncio.timeout(90):
            return await self.results[spec.id]
