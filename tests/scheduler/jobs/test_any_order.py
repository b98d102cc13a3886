"""A random walk of users' actions and of agents' reports, which may be late, repeated or out of order."""

from functools import partial

from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from caraway.protocol import Ended, Ending, Failure, Progress, Started, Usage
from scheduler.execution import prefetch
from scheduler.jobs.selection import Selection
from scheduler.models import Event, Job, Run, State
from scheduler.negotiation.cycle import run_cycle
from scheduler.operations import actions
from tests.support import action_model
from tests.support.action_model import records
from tests.support.fake_pool import SLEEPER
from tests.support.walks import PoolWalk, run_walks

MAX_RETRIES = 2
RETRIES = f"max_retries = {MAX_RETRIES}"
HOLDS_ON_FAILURE = "on_exit_hold = ExitCode != 0\non_exit_hold_subcode = ExitCode"
HOLDS_AND_RELEASES = "on_exit_hold = ExitCode == 1\nperiodic_release = NumHolds < 3"
SUBMIT_COMMANDS = st.sampled_from(
    [
        "",
        "hold = true",
        "request_cpus = 2",
        "max_materialize = 2",
        "periodic_remove = JobStatus == 5",
        "periodic_hold = JobStatus == 2 && NumJobStarts == 1",
        "leave_in_queue = JobStatus == 4",
        RETRIES,
        HOLDS_ON_FAILURE,
        HOLDS_AND_RELEASES,
    ]
)
CPUS = {"node1": 3, "node2": 2}
MACHINES = st.sampled_from(list(CPUS))
REPORTS = {
    "started": Started,
    "progress": partial(Progress, usage=Usage(peak_memory_kb=1000)),
    "succeeded": partial(Ended, ending=Ending.EXITED, duration=0, exit_code=0),
    "exited with 1": partial(Ended, ending=Ending.EXITED, duration=0, exit_code=1),
    "failed": partial(Ended, ending=Ending.FAILED, failure=Failure(reason="No such file", code=13)),
    "stopped": partial(Ended, ending=Ending.STOPPED),
    "lost": partial(Ended, ending=Ending.LOST, duration=0),
}


def running_jobs():
    return Job.objects.filter(state=State.RUNNING, run__isnull=False).order_by("id")


def event_after_exit(job, commands, exit_code):
    """The model of the exit policy, for a job submitted with these commands."""
    if exit_code == 1 and commands in (HOLDS_ON_FAILURE, HOLDS_AND_RELEASES):
        return Event.Kind.HELD
    if exit_code == 1 and commands == RETRIES and job.completions < MAX_RETRIES:
        return Event.Kind.RETRIED
    return Event.Kind.COMPLETED


class AnyOrder(PoolWalk):
    @initialize(data=st.data(), commands=SUBMIT_COMMANDS)
    def fill_the_pool(self, data, commands):
        self.commands_by_cluster = {}
        for name, cpus in CPUS.items():
            self.grid.join(name, cpus=cpus)
        self.submit(RETRIES, 2)
        self.submit(HOLDS_ON_FAILURE, 2)
        self.submit(commands, 4)
        self.grid.negotiate()
        self.programs_exit(data)

    @rule(commands=SUBMIT_COMMANDS, count=st.integers(1, 4))
    def submit(self, commands, count):
        cluster = self.grid.submit(f"{SLEEPER}{commands}\nqueue {count}").cluster
        self.commands_by_cluster[cluster.id] = commands

    @rule(data=st.data(), action=st.sampled_from(sorted(action_model.ACTIONS)))
    def user_acts_on_a_cluster(self, data, action):
        cluster_id = self.draw_job(data).cluster_id
        jobs = list(Job.objects.filter(cluster=cluster_id))
        allowed = [job for job in jobs if action_model.allows(action, job)]
        selection = Selection(ids=[str(cluster_id)], scope="all")
        with action_model.expecting(action, allowed):
            outcome = actions.act(self.grid.owner, action_model.ACTIONS[action].request, selection)
        assert (outcome.changed, outcome.skipped.total()) == (len(allowed), len(jobs) - len(allowed))

    @rule(machine=MACHINES, sweep_first=st.booleans())
    def negotiate(self, machine, sweep_first):
        if sweep_first:
            self.grid.sweep()
        run_cycle()
        self.grid.agents[machine].listen()

    @precondition(lambda _: running_jobs().exists())
    @rule(data=st.data())
    def programs_exit(self, data):
        for job in running_jobs():
            exit_code = data.draw(st.sampled_from([None, 0, 1]), label=f"exit code of {job.label}")
            if exit_code is not None:
                self.exit(job, exit_code)

    def exit(self, job, exit_code):
        run = job.run
        report = Ended(run=run.id, ending=Ending.EXITED, duration=0, exit_code=exit_code)
        self.grid.agents[run.machine.name].report(report)
        run.refresh_from_db()
        assert run.ended_at is not None
        if exit_code != 0 and (run.doubted or run.excused):  # the machine is suspected: see test_blame.py
            return
        verdict = job.events.exclude(kind=Event.Kind.STARTED).get(data__run=run.id)
        assert verdict.kind == event_after_exit(job, self.commands_by_cluster[job.cluster_id], exit_code)

    @rule(data=st.data(), machine=MACHINES, what=st.sampled_from(list(REPORTS)))
    def any_report_arrives(self, data, machine, what):
        newest_first = list(Run.objects.order_by("-id"))
        run = newest_first[data.draw(st.integers(0, len(newest_first) - 1), label="runs back")]
        report = REPORTS[what](run=run.id)
        is_exit = isinstance(report, Ended) and report.ending == Ending.EXITED
        may_be_late_result = is_exit and run.ending in (Ending.LOST, Ending.STOPPED)
        agent = self.grid.agents[machine]
        before = records()
        agent.report(report)
        if run.machine.name != machine:
            assert records() == before
            self.reached["a report from the wrong machine"] += 1
        elif run.ended_at is None:
            run.refresh_from_db()
            assert (run.ended_at is not None) == isinstance(report, Ended)
        elif not may_be_late_result:  # test_any_failure.py has the model of those
            assert records() == before
            self.reached["a report about an ended run"] += 1

    @rule(machine=MACHINES, after=st.sampled_from(["nothing", "a closed socket", "a crash", "its lease"]))
    def agent_reconnects(self, machine, after):
        agent = self.grid.agents[machine]
        if after == "a closed socket":
            agent.session.close(said_goodbye=False)
        elif after == "a crash":
            agent.runs.clear()
        elif after == "its lease":
            self.end_lease(agent.machine)
        agent.connect()

    def finish(self):
        actions.act(self.grid.owner, actions.Request(actions.Action.REMOVE), Selection(scope="unfinished"))
        self.grid.negotiate()
        self.grid.sweep()
        assert not Run.objects.unended().exists()
        for job in Job.objects.all():
            assert job.left_at is not None
            assert job.state in (State.REMOVED, State.COMPLETED)
            assert job.events.filter(kind=Event.Kind.COMPLETED).count() <= 1
            if hold := job.events.filter(kind=Event.Kind.HELD).order_by("id").last():
                kept = (job.last_hold_reason, job.last_hold_code, job.last_hold_subcode)
                assert kept == (hold.reason, hold.data["code"], hold.data["subcode"])


def test_the_rules_hold_whatever_happens_in_whatever_order(clock, grid, monkeypatch):
    monkeypatch.setattr(prefetch, "RECALL_SECONDS", 0)  # no agent can answer while an action waits
    must_reach = (
        "an action",
        "a refusal",
        "a retry",
        "a hold by policy",
        "a lost machine",
        "a report from the wrong machine",
        "a report about an ended run",
    )
    run_walks(partial(AnyOrder, grid, clock), walks=10, steps=30, must_reach=must_reach)
