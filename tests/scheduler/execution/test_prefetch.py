"""Short jobs are prefetched by the agent. None may bend a share or a limit, be lost, or run twice."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from caraway.protocol import Ended, Ending, Reports, Started
from scheduler import waits
from scheduler.execution import leases, prefetch, reports
from scheduler.jobs.selection import Selection
from scheduler.maintenance import timings
from scheduler.models import Event, Histogram, Job, Run, State
from scheduler.negotiation.cycle import run_cycle
from scheduler.negotiation.planner.plan import Cause
from scheduler.negotiation.why.explanations import explain
from scheduler.operations import actions, drains
from tests.support.agent_reports import exits, let_time_pass
from tests.support.fake_pool import SLEEPER
from tests.support.isolation import rounds


@pytest.fixture(autouse=True)
def agents_that_do_not_answer_in_time(monkeypatch):
    monkeypatch.setattr(prefetch, "RECALL_SECONDS", 0)


def holders():
    return list(Run.objects.open().order_by("slot_index").values_list("id", flat=True))


def prefetched():
    return list(Run.objects.prefetched().order_by("id").values_list("id", flat=True))


def given_back(runs):
    return [Ended(run=run, ending=Ending.STOPPED) for run in runs]


def event_kinds(label, grid):
    return list(Event.objects.filter(job=grid.job(label)).order_by("id").values_list("kind", flat=True))


def busy(grid, cpus=1, jobs=100, more=""):
    agent = grid.join(cpus=cpus)
    grid.submit(f"{SLEEPER}{more}queue {jobs}")
    grid.negotiate()
    return agent


@pytest.fixture
def agent(grid, clock):
    """Job 1.0 was short, so 1.1 has the one slot, and 1.2 to 1.9 are prefetched."""
    agent = busy(grid)
    agent.report(*exits(holders()))
    return agent


def test_prefetched_jobs_are_idle_and_claim_nothing(grid, agent):
    assert [(spec.job, spec.slot_index, bool(spec.patience_seconds)) for spec in agent.runs.values()] == [
        (f"1.{proc}", 1, proc > 1) for proc in range(1, 10)
    ]
    assert len(holders()) == Job.objects.filter(state=State.RUNNING).count() == 1
    assert grid.job("1.2").state == State.IDLE and event_kinds("1.2", grid) == []


def test_a_run_that_was_lost_as_it_took_its_slot_counts_as_evicted(grid, agent):
    """A supervisor can die between starting a process and saying so."""
    agent.report(
        *exits(holders()), Ended(run=prefetched()[0], ending=Ending.LOST, note="The supervisor died")
    )
    assert event_kinds("1.2", grid)[:2] == ["matched", "evicted"]


def test_a_prefetched_job_says_why_it_waits(grid, agent):
    why = explain(grid.owner, grid.job("1.2"))
    assert why.cause == Cause.PREFETCHED
    assert why.sentence.startswith(f"It is in line for {grid.job('1.1').host}, behind jobs")


def test_a_job_that_gets_its_slot_while_it_is_explained_is_not_said_to_be_stopping(grid, agent):
    as_read = Job.objects.get(id=grid.job("1.2").id)
    agent.report(*exits(holders()))
    assert explain(grid.owner, as_read).cause == Cause.PREFETCHED


def test_the_slot_passes_down_the_queue_which_is_filled_again(grid, agent):
    orders = agent.report(*exits(list(agent.runs)[:3]))
    assert [spec.job for spec in orders.start] == ["1.10", "1.11", "1.12"]
    assert event_kinds("1.3", grid) == ["matched", "started", "completed"]
    assert grid.job("1.4").state == State.RUNNING and len(prefetched()) == prefetch.LONGEST_QUEUE
    spans = list(Run.objects.exclude(ended_at=None).order_by("id").values_list("created_at", "ended_at"))
    assert sum(spans, ()) == tuple(sorted(sum(spans, ())))  # so that no time is charged twice


def test_the_queries_do_not_grow_with_the_batch(grid, clock):
    agent = busy(grid, cpus=4, jobs=200)
    agent.report(*exits(holders()))
    counts = []
    for size in (8, 32):
        with CaptureQueriesContext(connection) as seen:
            assert len(agent.report(*exits(list(agent.runs)[:size])).start) == size
        counts.append(len(seen))
    assert counts[1] <= counts[0]


@pytest.mark.parametrize(("seconds", "length"), [(0.001, 8), (0.06, 3), (0.15, 1), (0.3, 0), (3600, 0)])
def test_a_queue_holds_a_moments_work(grid, clock, seconds, length):
    agent = busy(grid)
    clock.move(seconds)
    agent.report(*exits(holders()))
    assert len(prefetched()) == length


@pytest.mark.parametrize(
    ("jobs", "more"), [(10, ""), (100, "deferral_time = 1\ndeferral_window = 100000000000\n")]
)
def test_last_jobs_and_those_with_a_deadline_stay_with_the_server(grid, clock, jobs, more):
    agent = busy(grid, jobs=jobs, more=more)
    assert len(agent.report(*exits(holders())).start) == 1


def test_a_job_that_is_given_back_is_as_it_was(grid, agent):
    agent.report(*given_back(prefetched()))
    job = grid.job("1.2")
    assert (job.run, job.matches, event_kinds("1.2", grid), job.runs.exclude_prefetched().count()) == (
        None,
        0,
        [],
        0,
    )
    grid.negotiate()
    agent.report(*exits(holders()))
    assert grid.job("1.2").state == State.RUNNING


@pytest.mark.parametrize("together", [True, False])
def test_a_job_that_waited_too_long_stays_first_among_the_waiting(grid, agent, together):
    returned = given_back(prefetched())
    if not together:
        agent.report(*returned)
    orders = agent.report(*returned * together, *exits(holders()))
    assert [spec.job for spec in orders.start] == [f"1.{proc}" for proc in range(2, 11)]


@pytest.mark.parametrize(
    "change",
    [
        lambda grid, bob: grid.submit(by=bob),
        lambda grid, bob: grid.submit(f"{SLEEPER}priority = 5\nrequest_memory = 99\nqueue"),
        lambda grid, bob: grid.configure("SOLVER_LIMIT = 0"),
        lambda grid, bob: grid.configure("START = TARGET.Wanted =?= true"),
        lambda grid, bob: drains.drain(grid.admin, "node1", "peaceful"),
    ],
    ids=["another user", "a more urgent auto-cluster", "a lower limit", "a new START", "a drain"],
)
def test_prefetched_runs_are_recalled_when_their_permit_ends(grid, clock, outsider, change):
    agent = busy(grid, cpus=2, more="concurrency_limits = solver\n")
    agent.report(*exits(holders()))
    clock.move(30)
    run_cycle()
    assert agent.listen().recall == []
    change(grid, outsider)
    run_cycle()
    recalled = agent.listen().recall
    assert recalled == prefetched() and len(recalled) == 2 * prefetch.LONGEST_QUEUE
    agent.report(*given_back(recalled))
    assert agent.report(*exits(holders())).start == [] and holders() == []


def test_a_recalled_job_that_has_begun_goes_on(grid, agent):
    first, second, *rest = agent.runs
    drains.drain(grid.admin, "node1", "peaceful")
    agent.listen()
    orders = agent.report(*exits([first]), *given_back(rest), Started(run=second))
    assert orders.start == orders.stop == [] and holders() == [second]
    agent.report(*exits([second]))
    assert grid.job("1.2").state == State.COMPLETED and not Run.objects.unended().exists()


@pytest.mark.parametrize("action", ["hold", "remove", "edit"])
def test_an_action_waits_to_hear_which_prefetched_jobs_have_run(grid, agent, monkeypatch, action):
    def answer(_):
        assert agent.listen().recall == list(agent.runs)[1:]
        runs = list(agent.runs)
        assert agent.report(*exits(runs[:4]), *given_back(runs[5:])).start == []

    monkeypatch.setattr(prefetch, "RECALL_SECONDS", 600)
    monkeypatch.setattr(waits, "sleep", answer)
    request = actions.Request(actions.Action(action), attributes={"Args": '"7"'} if action == "edit" else {})
    outcome = actions.act(grid.owner, request, Selection())
    assert (outcome.changed, outcome.skipped) == (95, {})
    assert Job.objects.filter(state=State.COMPLETED).count() == 5 and prefetched() == []


def test_a_slow_database_uses_up_none_of_that_wait(grid, agent, clock, monkeypatch):
    def slowly(ledger):
        clock.move(60)
        return ledger.load(Job.objects.filter(id=grid.job("1.5").id))

    answers = iter([lambda: None, lambda: agent.report(*given_back(agent.listen().recall))])
    monkeypatch.setattr(prefetch, "RECALL_SECONDS", 2)
    monkeypatch.setattr(waits, "sleep", lambda _: next(answers)())
    (job,) = waits.finish(prefetch.change_after_recall("ada", slowly, lambda _, jobs: jobs), key=None)
    assert job.run is None


def test_queues_do_not_fill_again_between_the_passes_of_a_slow_action(grid, agent, clock, monkeypatch):
    def answer(_):
        clock.move(3)
        agent.listen()
        agent.report(*exits(list(agent.runs)))
        waiting.append(len(prefetched()))

    waiting = []
    monkeypatch.setattr(prefetch, "RECALL_SECONDS", 2)
    monkeypatch.setattr(waits, "sleep", answer)
    actions.act(grid.owner, actions.Request(actions.Action.HOLD), Selection())
    assert waiting == [prefetch.LONGEST_QUEUE, 0]


def test_only_the_first_action_waits_for_an_agent_that_says_nothing(grid, agent, clock, monkeypatch):
    monkeypatch.setattr(prefetch, "RECALL_SECONDS", 8)
    monkeypatch.setattr(waits, "sleep", clock.move)
    began = clock.now
    for label in ("1.5", "1.6", "1.7"):
        grid.act("hold", label)
        assert grid.job(label).state == State.HELD and 8 <= clock.now - began < 9


def test_an_edit_recalls_the_job(grid, agent):
    run = grid.job("1.5").run_id
    grid.act("edit", "1.5", attributes={"Args": '"7"'})
    assert agent.listen().recall == [run]


@pytest.mark.parametrize("action", ["hold", "remove"])
def test_a_job_is_stopped_while_prefetched_or_just_after(grid, agent, action):
    first, second, third, *_ = agent.runs
    grid.act(action, "1.2")
    grid.act(action, "1.3")
    assert agent.listen().stop == [second, third]
    agent.report(*exits([first]), *given_back([third]))
    assert holders() == [second]  # the agent may have begun it
    agent.report(Ended(run=second, ending=Ending.STOPPED, duration=0, signal=15))
    jobs = map(grid.job, ("1.2", "1.3"))
    assert [(job.run, job.matches, job.starts) for job in jobs] == [(None, 1, 1), (None, 0, 0)]
    assert grid.job("1.4").state == State.RUNNING


@pytest.mark.parametrize(("pace", "order"), [("quick", "stop"), ("fast", "kill")])
def test_a_hasty_drain_stops_whichever_job_has_the_slot_by_then(grid, agent, pace, order):
    drains.drain(grid.admin, "node1", pace)
    assert getattr(agent.listen(), order) == list(agent.runs)


def test_a_prefetched_job_is_told_the_same_as_one_that_has_its_slot(grid, clock):
    more = "arguments = $$([MemoryProvisioned]) $$([NumJobMatches])\n"
    more += "when_to_transfer_output = ON_EXIT_OR_EVICT\n"
    agent = busy(grid, more=more)
    for label in ("1.0", "1.1"):
        grid.act("hold", label)
        grid.negotiate()
    for label in ("1.0", "1.1"):
        grid.act("release", label)
    grid.negotiate()
    started, waiting = agent.report(*exits(holders())).start[:2]
    assert (started.job, waiting.job, waiting.arguments, waiting.transfer.ran_before) == (
        "1.0",
        "1.1",
        ["128", "2"],
        True,
    )
    ads = [dict(line.split(" = ", 1) for line in spec.job_ad.splitlines()) for spec in (started, waiting)]
    assert ads[0].keys() == ads[1].keys() and ads[1]["JobStatus"] == "2"


def test_a_prefetched_run_is_not_sent_without_the_run_that_it_waits_for(grid, clock):
    agent = busy(grid)
    batch = Reports(items=exits(holders()))
    new_runs = reports.record(agent.machine.id, batch)
    grid.act("suspend", "1.1")
    assert agent.session.orders(new_runs).start == [] and prefetched() == []


def test_a_prefetched_run_that_never_arrived_is_not_sent_again(agent):
    agent.connect(runs=[])
    assert [spec.job for spec in agent.listen().start] == ["1.1"] and prefetched() == []


def test_a_prefetched_run_outlasts_a_lost_connection_but_not_the_lease(grid, agent):
    agent.session.close(said_goodbye=False)
    let_time_pass(1100, heard=True)
    leases.expire()
    assert len(prefetched()) == prefetch.LONGEST_QUEUE
    let_time_pass(200, heard=True)
    leases.expire()
    assert not Run.objects.unended().exists()
    assert event_kinds("1.2", grid) == ["matched", "evicted"]  # it may have begun


def test_a_restarted_agent_reports_what_it_finished(grid, agent):
    done = list(agent.runs)[:3]
    agent.connect(runs=done, just_started=True)
    agent.report(*exits(done))
    assert Job.objects.filter(state=State.COMPLETED).count() == 4
    assert (grid.job("1.4").state, grid.job("1.4").starts) == (State.IDLE, 0)


def test_a_jobs_wait_is_counted_when_it_has_a_slot_and_not_while_it_is_prefetched(grid, agent):
    def counted():
        timings.count_waits()
        return Histogram.objects.get(name=timings.WAITS).count

    assert counted() == 2
    agent.report(*given_back(prefetched()))
    assert counted() == 2
    for _ in rounds():
        if not Job.objects.queue().exists():
            break
        grid.negotiate()
        agent.report(*exits(holders()))
        counted()
    assert counted() == 100
