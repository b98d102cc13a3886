"""Cut links, lapsed leases, broken machines, lines and users' actions, met at random by honest agents.

Whatever their order, no job runs twice at once, no success is lost, and no job is left stuck.
"""

import logging
import random
import time
from contextlib import contextmanager, suppress
from itertools import cycle

import pytest
from django.db.models import F

from caraway.errors import Conflict
from caraway.protocol import Blame, Ended, Ending, Failure, Progress, Started, Usage
from scheduler.execution import leases, prefetch
from scheduler.jobs.selection import Selection
from scheduler.maintenance.invariants import violations
from scheduler.models import Job, Machine, PoolState, Run, State
from scheduler.negotiation.cycle import run_cycle
from scheduler.operations import actions
from scheduler.policy import periodic
from scheduler.policy.verdicts import Site
from tests.support.fake_pool import SLEEPER
from tests.support.isolation import rounds

STEPS = 120
EXTRAS = ("", "max_retries = 1", "job_lease_duration = 60", "allowed_execute_duration = 5")
SUCCESS = {"ending": Ending.EXITED, "exit_code": 0, "duration": 0}
MISHAPS = (
    {"ending": Ending.EXITED, "exit_code": 1, "duration": 0},
    *({"ending": Ending.FAILED, "failure": Failure(reason="No", code=6, blame=blame)} for blame in Blame),
)


class HonestAgent:
    """Keeps its seats, lines and journal as a real agent does, and goes on while its link is cut."""

    def __init__(self, link):
        self.link, self.is_cut = link, False
        self.seats, self.journal, self.news, self.sending = {}, {}, [], set()
        self.reconnect()

    def running(self):
        return [line[0] for line in self.seats.values() if line]

    def specs(self):
        return {spec.id: spec for line in self.seats.values() for spec in line}

    def end(self, spec, **result):
        line = self.seats[spec.slot_index]
        had_the_seat = line[0] is spec
        line.remove(spec)
        self.sending.discard(spec.id)
        self.journal[spec.id] = Ended(run=spec.id, **result)
        if had_the_seat and line:
            self.news.append(Started(run=line[0].id))

    def stop(self, spec, ending):
        """Its line goes back first."""
        for waiting in self.seats[spec.slot_index][1:]:
            self.end(waiting, ending=Ending.STOPPED)
        if spec.id not in self.sending:
            self.end(spec, ending=ending, duration=0)

    def obey(self, orders):
        for spec in orders.start:
            line = self.seats.setdefault(spec.slot_index, [])
            assert spec.patience_seconds or not line
            line.append(spec)
            if len(line) == 1:
                self.news.append(Started(run=spec.id))
        self.sending -= set(orders.discard)
        for run in [*orders.recall, *orders.stop, *orders.kill]:
            if (spec := self.specs().get(run)) and spec not in self.running():
                self.end(spec, ending=Ending.STOPPED)
        for spec in self.running():
            if spec.id in (*orders.stop, *orders.kill, *orders.discard):
                self.stop(spec, Ending.STOPPED)
            elif spec.id in orders.check and spec.id not in self.sending:
                self.news.append(Progress(run=spec.id, usage=Usage()))

    def talk(self):
        if not self.is_cut:
            self.obey(self.link.listen())
            results, news, self.journal, self.news = list(self.journal.values()), self.news, {}, []
            with successes_counting(results):
                self.obey(self.link.report(*results, *news))

    def reconnect(self):
        finished = [it for it in self.journal.values() if it.ending is Ending.EXITED]
        sending = [Started(run=run) for run in self.sending]
        runs = [*self.specs(), *self.journal]
        self.link.connect(runs=runs, results=finished, sending=sending)
        self.is_cut = False
        self.sending -= set(self.link.session.welcome.given_up)
        self.talk()


@contextmanager
def successes_counting(results):
    """Each completes its job, unless that was removed, overran its limit, or has been given another run."""
    runs = Run.objects.filter(id__in=[it.run for it in results if it.exit_code == 0], checked_at=None)
    latest = runs.exclude(job__runs__id__gt=F("id")).exclude(job__state=State.REMOVED)
    jobs = list(latest.values_list("job", flat=True))
    yield
    assert not Job.objects.filter(id__in=jobs).exclude(state=State.COMPLETED).exists()


class Walk:
    """Each method is one thing that may happen."""

    def __init__(self, grid, clock, seed):
        self.grid, self.clock, self.random = grid, clock, random.Random(seed)
        self.extras = cycle(self.random.sample(EXTRAS, len(EXTRAS)))
        self.agents = [HonestAgent(grid.join(name, cpus=2)) for name in ("node1", "node2")]

    def submit(self):
        self.grid.submit(f"{SLEEPER}{next(self.extras)}\nqueue {self.random.choice([2, 15])}")

    def act(self):
        labels = [spec.job for agent in self.agents for spec in agent.specs().values()]
        labels += [job.label for job in Job.objects.queue().exclude(state=State.IDLE).order_by("id")]
        if labels:
            action = self.random.choice(["hold", "release", "release", "vacate", "remove"])
            with suppress(Conflict):
                self.grid.act(action, self.random.choice(labels))

    def programs_end(self):
        self.some_end(self.random.choice(self.agents))

    def some_end(self, agent):
        for spec in agent.running():
            luck = self.random.random()
            if luck < 0.5 or spec.id in agent.sending:
                agent.end(spec, **SUCCESS)
            elif luck < 0.7:
                agent.end(spec, **self.random.choice(MISHAPS))
            elif luck < 0.8:
                agent.sending.add(spec.id)
        agent.talk()

    def negotiate(self):
        run_cycle()
        self.random.choice(self.agents).talk()

    def time_passes(self):
        self.clock.move(self.random.choice([1, 11]))
        periodic.sweep(Site.load())

    def link_is_cut(self):
        self.random.choice(self.agents).is_cut = True

    def lease_ends(self):
        agent = self.random.choice(self.agents)
        agent.is_cut = True
        self.some_end(agent)
        for spec in agent.running():
            agent.stop(spec, Ending.LOST)
        Machine.objects.filter(id=agent.link.machine.id).update(lease_ends_at=1, renewed_at=1)
        PoolState.objects.update(listening_at=time.time())
        Machine.objects.update(last_contact=time.time())
        leases.expire()

    def link_returns(self):
        for agent in self.agents:
            if agent.is_cut:
                agent.reconnect()

    def step(self):
        weights = {
            self.submit: 1.5,
            self.act: 3,
            self.programs_end: 8,
            self.negotiate: 5,
            self.time_passes: 2,
            self.link_is_cut: 1,
            self.lease_ends: 1,
            self.link_returns: 3,
        }
        (happen,) = self.random.choices(list(weights), list(weights.values()))
        happen()
        return happen.__name__

    def all_goes_well(self):
        for agent in self.agents:
            for spec in agent.running():
                agent.end(spec, **SUCCESS)
            agent.talk()
        self.clock.move(5)
        run_cycle()


@pytest.mark.parametrize("seed", [4, 14])  # between them, these meet every mishap
def test_every_job_ends_once_whatever_befalls_its_machines(clock, grid, seed, monkeypatch, caplog):
    monkeypatch.setattr(prefetch, "RECALL_SECONDS", 0)  # so that actions meet runs in line
    walk = Walk(grid, clock, seed)
    walk.submit()
    for _ in range(STEPS):
        happened = walk.step()
        assert violations() == [], f"after {happened}"
        alive = [it.job for agent in walk.agents for it in agent.running() if it.id not in agent.sending]
        assert len(alive) == len(set(alive)), f"after {happened}"
    walk.link_returns()
    for _ in rounds(200):
        actions.act(grid.owner, actions.Request(actions.Action.RELEASE), Selection(scope="unfinished"))
        walk.all_goes_well()
        if not Job.objects.queue().exists():
            break
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []
