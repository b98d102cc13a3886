"""What the random walks share: Hypothesis state machines that drive the `grid` pool, and how to run one."""

import sys
import time
from collections import Counter

from django.db import transaction
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from scheduler.execution import leases
from scheduler.jobs import queries
from scheduler.jobs.selection import Selection
from scheduler.maintenance.invariants import violations
from scheduler.models import Event, Job, Machine, PoolState, State
from tests.support import action_model
from tests.support.fake_pool import queue_counted_job_by_job


def run_walks(make_walk, *, walks, steps, must_reach):
    """Run a state machine, and fail unless its walks between them reach everything in `must_reach`.

    `make_walk` is given a Counter, in which the machine counts what it reaches.
    """
    reached = Counter()

    @seed(1)  # without it, any edit to this function would choose other walks
    def new_walk():
        return make_walk(reached)

    run_state_machine_as_test(new_walk, settings=settings(max_examples=walks, stateful_step_count=steps))
    missed = [name for name in must_reach if not reached[name]]
    assert not missed, f"No walk reached {missed}. They reached {dict(reached)}."


class PoolWalk(RuleBasedStateMachine):
    """A user's actions, and the pool's invariants. A subclass adds jobs and agents, and defines `finish`.

    Each walk is rolled back, so that the next starts from the same empty pool at the same time.
    """

    def __init__(self, grid, clock, reached):
        super().__init__()
        self.grid = grid
        self.clock = clock
        self.reached = reached
        self._began_at = clock.now
        self._savepoint = transaction.savepoint()

    def finish(self):
        """Bring every job to its end, and check the outcome."""
        raise NotImplementedError

    def teardown(self):
        try:
            if sys.exception() is None:  # Hypothesis also tears down a walk that failed or that it gave up
                self._count_events()
                self.finish()
                self.the_records_agree()
        finally:
            transaction.savepoint_rollback(self._savepoint)
            self.grid.agents.clear()
            self.clock.now = self._began_at

    def _count_events(self):
        self.reached["a retry"] += Event.objects.filter(kind=Event.Kind.RETRIED).count()
        self.reached["a hold by policy"] += Event.objects.filter(
            kind=Event.Kind.HELD, data__has_key="rule"
        ).count()

    @invariant()
    def the_records_agree(self):
        assert violations() == []
        assert queries.totals(self.grid.owner, Selection()) == queue_counted_job_by_job()

    def draw_job(self, data):
        """The situation is drawn first, so that a long queue of idle jobs does not crowd out the others."""
        labels = {}
        for job in Job.objects.select_related("run").order_by("id"):
            is_prefetched = job.run is not None and job.run.is_prefetched
            situation = "prefetched" if is_prefetched else action_model.situation(job)
            labels.setdefault(situation, []).append(job.label)
        situation = data.draw(st.sampled_from(sorted(labels)), label="situation")
        return self.grid.job(data.draw(st.sampled_from(labels[situation]), label="job"))

    @rule(data=st.data(), action=st.sampled_from(sorted(action_model.ACTIONS)))
    def user_acts(self, data, action):
        self.act(action, self.draw_job(data))

    @precondition(lambda _: Job.objects.filter(state=State.HELD).exists())
    @rule()
    def user_releases_the_first_held_job(self):
        self.act("release", Job.objects.filter(state=State.HELD).earliest("id"))

    def act(self, action, job):
        was_done = action_model.check_action(action, job)
        self.reached["an action" if was_done else "a refusal"] += 1

    def end_lease(self, machine):
        """The server finds that this machine, and no other, has been silent for the whole of its lease."""
        had_runs = machine.runs.unended().exists()
        Machine.objects.filter(id=machine.id).update(lease_ends_at=1, renewed_at=1)
        Machine.objects.update(last_contact=time.time())
        PoolState.objects.update(listening_at=time.time())
        leases.expire()
        assert not machine.runs.unended().exists()
        self.reached["a lost machine"] += had_runs
