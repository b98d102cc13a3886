"""A random walk of cut links, ended leases, broken machines and users' actions, with agents that never lie.

Whatever the order, no job runs twice at once, no success is lost, and no job is left stuck.
"""

import logging
from contextlib import contextmanager
from functools import partial

from django.db.models import F
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule

from caraway.protocol import Blame, Ended, Ending, Failure, Progress, Started, Usage
from scheduler.execution import prefetch
from scheduler.jobs.selection import Selection
from scheduler.models import Event, Job, Run, State
from scheduler.negotiation.cycle import run_cycle
from scheduler.operations import actions
from scheduler.policy import periodic
from scheduler.policy.verdicts import Site
from tests.support.fake_pool import SLEEPER
from tests.support.isolation import rounds
from tests.support.walks import PoolWalk, run_walks

TIME_LIMIT = "allowed_execute_duration = 5"
SUBMIT_COMMANDS = st.sampled_from(["", "max_retries = 1", "job_lease_duration = 60", TIME_LIMIT])
NAMES = ("node1", "node2")
MACHINES = st.sampled_from(NAMES)
SUCCESS = {"ending": Ending.EXITED, "exit_code": 0, "duration": 0}
FAILURES = {
    "exit code 1": {"ending": Ending.EXITED, "exit_code": 1, "duration": 0},
    **{
        f"blamed on {blame}": {"ending": Ending.FAILED, "failure": Failure(reason="No", code=6, blame=blame)}
        for blame in Blame
    },
}
PROGRESS = st.sampled_from(["succeeds", "goes on", "sends its outputs"])
OUTCOMES = st.one_of(st.just("succeeds"), PROGRESS, st.sampled_from(list(FAILURES)))


class HonestAgent:
    """Keeps prefetch queues and a journal as a real agent does, and goes on while its link is cut."""

    def __init__(self, link, reached):
        self.link = link
        self.reached = reached
        self.is_cut = False
        self.slots = {}  # by slot index: the run that has the slot, and then its prefetch queue
        self.journal = {}  # by run: the results that the server has not had
        self.unsent = []  # other reports
        self.sending = set()  # the runs whose programs have succeeded, and whose outputs are on their way

    def running(self):
        return [runs[0] for _, runs in sorted(self.slots.items()) if runs]

    def prefetched(self):
        return [spec for _, runs in sorted(self.slots.items()) for spec in runs[1:]]

    def end(self, spec, **result):
        runs = self.slots[spec.slot_index]
        had_the_slot = runs[0] is spec
        runs.remove(spec)
        self.sending.discard(spec.id)
        self.journal[spec.id] = Ended(run=spec.id, **result)
        if had_the_slot and runs:
            self.unsent.append(Started(run=runs[0].id))
            self.reached["a prefetch"] += 1

    def succeed(self):
        for spec in self.running():
            self.end(spec, **SUCCESS)

    def stop(self, spec, ending):
        """Its slot's prefetched runs are given back first."""
        for waiting in self.slots[spec.slot_index][1:]:
            self.end(waiting, ending=Ending.STOPPED)
        if spec.id not in self.sending:
            self.end(spec, ending=ending, duration=0)

    def obey(self, orders):
        for spec in orders.start:
            runs = self.slots.setdefault(spec.slot_index, [])
            assert spec.patience_seconds or not runs, "Only a prefetched run may be sent to a busy slot."
            runs.append(spec)
            if len(runs) == 1:
                self.unsent.append(Started(run=spec.id))
        self.sending -= set(orders.discard)
        for spec in self.prefetched():
            if spec.id in (*orders.recall, *orders.stop, *orders.kill):
                self.end(spec, ending=Ending.STOPPED)
                self.reached["a recall"] += spec.id in orders.recall
        for spec in self.running():
            if spec.id in (*orders.stop, *orders.kill, *orders.discard):
                self.stop(spec, Ending.STOPPED)
            elif spec.id in orders.check and spec.id not in self.sending:
                self.unsent.append(Progress(run=spec.id, usage=Usage()))

    def talk(self):
        """Unless the link is cut, follow the server's orders and send every report."""
        if self.is_cut:
            return
        self.obey(self.link.listen())
        results = list(self.journal.values())
        reports = [*results, *self.unsent]
        self.journal.clear()
        self.unsent.clear()
        with successes_counting(results):
            orders = self.link.report(*reports)
        self.obey(orders)

    def reconnect(self):
        exits = [result for result in self.journal.values() if result.ending is Ending.EXITED]
        given_up = Run.objects.filter(id__in=[result.run for result in exits], ended_at__isnull=False)
        late_ids = list(given_up.values_list("id", flat=True))
        runs = [*(spec.id for spec in self.running() + self.prefetched()), *self.journal]
        self.link.connect(runs=runs, results=exits, sending=[Started(run=run) for run in self.sending])
        self.is_cut = False
        self.sending -= set(self.link.session.welcome.given_up)
        self.talk()
        self.reached["a late result"] += Run.objects.filter(id__in=late_ids, ending=Ending.EXITED).count()


@contextmanager
def successes_counting(results):
    """Each success must complete its job, unless that was removed, overran its limit, or has run again."""
    successes = [result.run for result in results if result.exit_code == 0]
    runs = Run.objects.filter(id__in=successes, checked_at=None)
    latest = runs.exclude(job__runs__id__gt=F("id")).exclude(job__state=State.REMOVED)
    jobs = list(latest.values_list("job", flat=True))
    yield
    assert not Job.objects.filter(id__in=jobs).exclude(state=State.COMPLETED).exists()


class AnyFailure(PoolWalk):
    @initialize(commands=SUBMIT_COMMANDS)
    def start_prefetching(self, commands):
        self.agents = {name: HonestAgent(self.grid.join(name, cpus=2), self.reached) for name in NAMES}
        self.submit(f"{TIME_LIMIT}\n{commands}", 24)
        run_cycle()
        self.succeed_everywhere()
        self.succeed_everywhere()

    @rule(commands=SUBMIT_COMMANDS, count=st.sampled_from([2, 15]))
    def submit(self, commands, count):
        self.grid.submit(f"{SLEEPER}{commands}\nqueue {count}")

    @rule(data=st.data(), machine=MACHINES)
    def programs_end(self, data, machine):
        agent = self.agents[machine]
        for spec in agent.running():
            outcome = data.draw(OUTCOMES, label=f"job {spec.job}")
            if outcome == "succeeds" or spec.id in agent.sending:
                agent.end(spec, **SUCCESS)
            elif outcome == "sends its outputs":
                agent.sending.add(spec.id)
            elif outcome in FAILURES:
                agent.end(spec, **FAILURES[outcome])
        agent.talk()

    @rule(machine=MACHINES, per_slot=st.integers(2, 4))
    def short_jobs_succeed_between_two_reports(self, machine, per_slot):
        agent = self.agents[machine]
        for _ in range(per_slot):
            agent.succeed()
        agent.talk()

    def prefetched(self):
        return [(agent, spec) for agent in self.agents.values() for spec in agent.prefetched()]

    @precondition(prefetched)
    @rule(data=st.data(), fate=st.sampled_from(["edit", "hold", "remove", "waits too long"]))
    def prefetched_run_is_interrupted(self, data, fate):
        by_job = {spec.job: (agent, spec) for agent, spec in self.prefetched()}
        agent, spec = by_job[data.draw(st.sampled_from(list(by_job)), label="job")]
        if fate == "waits too long":
            agent.end(spec, ending=Ending.STOPPED)
        else:
            self.act(fate, self.grid.job(spec.job))

    @rule(machine=MACHINES, seconds_later=st.sampled_from([0, 11]))
    def negotiate(self, machine, seconds_later):
        self.clock.move(seconds_later)
        periodic.sweep(Site.load())
        run_cycle()
        self.agents[machine].talk()

    @rule(data=st.data(), machine=MACHINES)
    def link_is_cut(self, data, machine):
        self.agents[machine].is_cut = True
        self.programs_end(data, machine)

    @rule(data=st.data(), machine=MACHINES, returns_at_once=st.booleans())
    def lease_ends(self, data, machine, returns_at_once):
        agent = self.agents[machine]
        self.link_is_cut(data, machine)
        for spec in agent.running():
            agent.stop(spec, Ending.LOST)
        self.end_lease(agent.link.machine)
        if returns_at_once:
            agent.reconnect()

    @precondition(lambda self: any(agent.is_cut for agent in self.agents.values()))
    @rule()
    def links_return(self):
        for agent in self.agents.values():
            if agent.is_cut:
                agent.reconnect()

    @invariant()
    def no_job_runs_twice_at_once(self):
        jobs = [
            spec.job
            for agent in self.agents.values()
            for spec in agent.running()
            if spec.id not in agent.sending
        ]
        assert len(jobs) == len(set(jobs))

    def succeed_everywhere(self):
        for agent in self.agents.values():
            agent.succeed()
            agent.talk()

    def finish(self):
        """Once nothing more goes wrong, every job reaches its end."""
        self.links_return()
        release = actions.Request(actions.Action.RELEASE)
        for _ in rounds(200):
            actions.act(self.grid.owner, release, Selection(scope="unfinished"))
            self.succeed_everywhere()
            if not Job.objects.queue().exists():
                break
            self.clock.move(5)
            run_cycle()
        completions = Event.objects.filter(kind=Event.Kind.COMPLETED)
        assert completions.count() == Job.objects.filter(state=State.COMPLETED).count()
        assert not Job.objects.filter(completions__gt=1).exclude(events__kind=Event.Kind.RETRIED).exists()


def test_every_job_ends_once_whatever_befalls_its_machines(clock, grid, monkeypatch, caplog):
    monkeypatch.setattr(prefetch, "RECALL_SECONDS", 0)  # so that actions meet prefetched runs
    must_reach = (
        "an action",
        "a hold by policy",
        "a prefetch",
        "a recall",
        "a lost machine",
        "a late result",
    )
    run_walks(partial(AnyFailure, grid, clock), walks=10, steps=25, must_reach=must_reach)
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []
