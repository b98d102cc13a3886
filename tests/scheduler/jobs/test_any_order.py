"""Random operations and agent reports, late and repeated ones too. The pool's rules must hold after each."""

import random
import time
from contextlib import suppress

import pytest
from django.db import transaction

from caraway import protocol
from caraway.errors import Conflict
from caraway.protocol import Ending
from scheduler.execution import leases
from scheduler.jobs import queries
from scheduler.jobs.selection import Selection
from scheduler.maintenance.invariants import violations
from scheduler.models import Event, Job, Machine, PoolState, Run, State
from scheduler.negotiation.cycle import run_cycle
from scheduler.operations import actions
from tests.support.fake_pool import SLEEPER, queue_counted_job_by_job

STEPS = 90
EXTRAS = (
    "",
    "",
    "hold = true",
    "request_cpus = 2",
    "max_retries = 2",
    "max_materialize = 2",
    "on_exit_hold = ExitCode != 0\non_exit_hold_subcode = ExitCode",
    "periodic_release = NumHolds < 3\non_exit_hold = ExitCode == 1",
    "periodic_remove = JobStatus == 5",
    "periodic_hold = JobStatus == 2 && NumJobStarts == 1",
    "leave_in_queue = JobStatus == 4",
)


class Walk:
    """Each method is one thing that may happen."""

    def __init__(self, grid, seed):
        self.grid, self.random = grid, random.Random(seed)
        self.agents = [grid.join("node1", cpus=3), grid.join("node2", cpus=2)]
        self.sent, self.in_flight = [], []

    def pick(self):
        return self.random.choice(self.agents)

    def submit(self):
        self.grid.submit(f"{SLEEPER}{self.random.choice(EXTRAS)}\nqueue {self.random.randint(1, 4)}")

    def act(self):
        labels = [job.label for job in Job.objects.filter(left_at=None).order_by("id")] or ["1.0"]
        chosen = self.random.sample(labels, min(len(labels), self.random.randint(1, 3)))
        action = self.random.choice([*actions.Action, *[actions.Action.HOLD, actions.Action.RELEASE] * 2])
        attributes = {"RequestMemory": str(self.random.randint(1, 999))} if action == "edit" else {}
        number = self.random.randint(1, 99)
        request = actions.Request(
            action, f"reason {number}", number, attributes, add=1, take_over=number > 50
        )
        actions.act(self.grid.owner, request, Selection(ids=chosen, scope="all"))

    def negotiate(self):
        run_cycle()
        self.pick().listen()

    def sweep(self):
        self.grid.sweep()

    def something_happens_on_a_machine(self):
        agent = self.pick()
        agent.listen()
        for run in self.random.sample(sorted(agent.runs), min(len(agent.runs), 2)):
            ending, failure = (
                self.random.choice(list(Ending)),
                protocol.Failure(reason="no such file", code=13),
            )
            ended = protocol.Ended(run=run, ending=ending, duration=0, failure=failure, exit_code=run % 3)
            exited = protocol.Ended(run=run, ending=Ending.EXITED, duration=0, exit_code=run % 2)
            progress = protocol.Progress(run=run, usage=protocol.Usage(peak_memory_kb=run))
            self.in_flight.append(
                (agent, self.random.choice([protocol.Started(run=run), progress, ended, exited]))
            )

    def reports_arrive(self):
        self.something_happens_on_a_machine()
        self.random.shuffle(self.in_flight)
        while self.in_flight and self.random.random() < 0.8:
            self.sent.append(self.in_flight.pop())
            agent, report = self.sent[-1]
            agent.report(report)

    def report_is_repeated_or_comes_from_the_wrong_machine(self):
        if self.sent:
            self.pick().report(self.random.choice(self.sent)[1])

    def agent_reconnects(self):
        agent = self.pick()
        if self.random.random() < 0.5:
            agent.session.close(said_goodbye=False)
        if self.random.random() < 0.3:
            agent.runs.clear()
        agent.connect()

    def lease_ends(self):
        agent = self.pick()
        Machine.objects.filter(id=agent.machine.id).update(lease_ends_at=1, renewed_at=1)
        PoolState.objects.update(listening_at=time.time())
        leases.expire()
        agent.connect()

    def step(self):
        weights = {
            self.submit: 2,
            self.act: 5,
            self.negotiate: 5,
            self.sweep: 2,
            self.reports_arrive: 6,
            self.report_is_repeated_or_comes_from_the_wrong_machine: 2,
            self.agent_reconnects: 1,
            self.lease_ends: 0.3,
        }
        (happen,) = self.random.choices(list(weights), list(weights.values()))
        with suppress(Conflict), transaction.atomic():
            happen()
        return happen.__name__


@pytest.mark.parametrize("seed", range(5))
def test_the_rules_hold_whatever_happens_in_whatever_order(clock, grid, seed):
    walk = Walk(grid, seed)
    walk.submit()
    for _ in range(STEPS):
        happened = walk.step()
        assert violations() == [], f"after {happened}"
        assert queries.totals(grid.owner, Selection()) == queue_counted_job_by_job(), f"after {happened}"
        clock.move(0.1)
    assert Run.objects.count() > 5

    actions.act(grid.owner, actions.Request(actions.Action.REMOVE), Selection(scope="unfinished"))
    grid.negotiate()
    grid.sweep()
    assert not Run.objects.open().exists()
    for job in Job.objects.all():
        assert job.left_at and job.state in (State.REMOVED, State.COMPLETED)
        assert job.events.filter(kind=Event.Kind.COMPLETED).count() <= 1
        if hold := job.events.filter(kind=Event.Kind.HELD).order_by("id").last():
            kept = (job.last_hold_reason, job.last_hold_code, job.last_hold_subcode)
            assert kept == (hold.reason, hold.data["code"], hold.data["subcode"])
