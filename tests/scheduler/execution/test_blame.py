"""A machine's fault sets that machine aside, and a job's is that job's result."""

from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from caraway.protocol import Blame, Ended, Ending, Failure, Started
from caraway.protocol.hold_codes import HoldCode
from console.overview import attention
from console.status import findings
from scheduler import standby
from scheduler.compiled_queries.negotiation import anything_to_review
from scheduler.execution import faults
from scheduler.execution.siblings import QUICK_SECONDS
from scheduler.maintenance.invariants import violations
from scheduler.models import Job, Machine, Run, State
from scheduler.negotiation import why
from scheduler.negotiation.blame import review
from scheduler.negotiation.blame.new_failures import MOST_MACHINES
from scheduler.negotiation.cycle import run_cycle
from scheduler.operations import machines
from tests.support.fake_pool import SLEEPER

NO_SCRATCH = Failure(reason="Cannot make a scratch folder", code=6, subcode=20, blame=Blame.MACHINE)
NO_ACCOUNT = Failure(reason="There is no Unix account named ada", code=6, subcode=1, blame=Blame.OWNER_HERE)
NO_FOLDER = Failure(reason="Cannot enter '/data/ada'", code=14, subcode=2, blame=Blame.UNSURE)
NO_OUTPUT = Failure(reason="The job exited with code 127 before it had made its output", code=12, subcode=2)
GOES_ON = object()


@pytest.fixture
def play(grid, clock):
    """Each second, `outcome(machine, proc)` says what becomes of each run: an exit code, or a failure."""

    def report(name, spec, outcome):
        result = outcome(name, int(spec.job.split(".")[1]))
        if result is GOES_ON:
            return Started(run=spec.id)
        if result is NO_OUTPUT:
            return Ended(run=spec.id, ending=Ending.FAILED, failure=result, duration=0.5, exit_code=127)
        if isinstance(result, Failure):
            return Ended(run=spec.id, ending=Ending.FAILED, failure=result)
        return Ended(run=spec.id, ending=Ending.EXITED, duration=0.5, exit_code=result)

    def play(outcome, seconds=200):
        for _ in range(seconds):
            run_cycle()
            clock.move(1)
            for name, agent in grid.agents.items():
                agent.listen()
                agent.report(*(report(name, spec, outcome) for spec in list(agent.runs.values())))
            if not Job.objects.exclude(state__in=(State.COMPLETED, State.HELD)).exists():
                break
        run_cycle()

    return play


@pytest.fixture
def pair(grid):
    grid.join("bad", cpus=4)
    grid.join("good", cpus=4)


def on_bad(result):
    return lambda machine, _: result if machine == "bad" else 0


def results():
    return Counter((job.state_word, job.exit_code, job.holds, job.completions) for job in Job.objects.all())


def set_aside():
    return {
        machine.name: fault.owner for machine in Machine.objects.all() for fault in faults.faults_of(machine)
    }


def runs_on(name):
    return Run.objects.filter(machine__name=name).count()


@pytest.mark.parametrize(
    ("result", "whose"),
    [(NO_SCRATCH, ""), (NO_ACCOUNT, "ada"), (NO_FOLDER, "ada"), (127, "ada"), (NO_OUTPUT, "ada")],
    ids=["scratch", "account", "mount", "every job fails at once", "and makes no output"],
)
def test_a_broken_machine_is_set_aside_and_costs_its_jobs_nothing(grid, pair, play, result, whose):
    grid.submit(f"{SLEEPER}max_retries = 0\nqueue 100")
    play(on_bad(result))
    assert results() == {("completed", 0, 0, 1): 100}
    assert set_aside() == {"bad": whose}
    assert runs_on("bad") <= 25
    assert not Job.objects.filter(attributes__has_key=faults.FAILED_ON).exists()


@pytest.mark.parametrize("result", [NO_FOLDER, 127])
def test_a_machine_that_is_removed_while_in_doubt_needs_no_attention_once_blamed(grid, pair, play, result):
    grid.submit(f"{SLEEPER}queue 8")
    play(lambda machine, _: result if machine == "bad" else GOES_ON, seconds=1)
    grid.agents.pop("bad").session.close(said_goodbye=True)
    machines.remove(grid.admin, "bad")
    play(on_bad(result))
    assert results() == {("completed", 0, 0, 1): 8}
    assert "bad" in set_aside()
    assert attention.entries(grid.admin) == []
    assert list(findings.machines()) == []


@pytest.mark.parametrize("fault", [NO_SCRATCH, NO_ACCOUNT])
def test_a_job_that_fails_at_once_while_its_machine_is_found_broken_runs_elsewhere(grid, pair, play, fault):
    """A disk that is nearly full lets one job start and fail, and refuses the next."""
    results_on_bad = iter([1])
    grid.submit(f"{SLEEPER}queue 20")
    play(lambda machine, _: next(results_on_bad, fault) if machine == "bad" else 0)
    assert results() == {("completed", 0, 0, 1): 20}


@pytest.mark.parametrize("result", [NO_SCRATCH, NO_ACCOUNT, NO_FOLDER, 127])
def test_a_machine_that_was_fixed_is_taken_back_by_itself(grid, pair, play, result):
    grid.submit(f"{SLEEPER}queue 120")
    play(on_bad(result), seconds=6)
    assert "bad" in set_aside()
    play(on_bad(0))
    assert set_aside() == {}
    assert Run.objects.filter(machine__name="bad", exit_code=0).count() > 20


def test_the_pause_grows_while_a_machine_stays_broken(grid, play):
    grid.join("bad", cpus=1)
    grid.submit()
    play(on_bad(NO_SCRATCH), seconds=80)
    assert (runs_on("bad"), results()) == (4, {("idle", None, 0, 0): 1})
    assert (
        "bad is set aside (Cannot make a scratch folder)" in why.explain(grid.owner, grid.job("1.0")).sentence
    )


def test_a_fault_that_no_job_comes_to_test_is_forgotten(grid, pair, play, clock):
    grid.submit(f"{SLEEPER}queue 8")
    play(on_bad(NO_ACCOUNT))
    clock.move(review.UNTRIED_SECONDS + 60)
    run_cycle()
    assert set_aside() == {}


def test_a_machine_that_cannot_serve_one_user_still_serves_the_others(grid, play, outsider):
    grid.join("bad", cpus=1)
    grid.submit()
    play(on_bad(NO_ACCOUNT), seconds=1)
    grid.submit(by=outsider)
    grid.negotiate()
    assert (grid.job("1.0").state_word, grid.job("2.0").state_word) == ("idle", "running")
    assert "set aside for ada's jobs" in why.explain(grid.owner, grid.job("1.0")).sentence


def test_a_local_job_waits_for_its_broken_access_point_and_does_not_spin(grid, play):
    home = grid.join("bad", is_access_point=True).machine
    grid.submit(f"{SLEEPER}universe = local\nqueue", access_point=home)
    play(on_bad(NO_SCRATCH), seconds=5)
    assert runs_on("bad") == 1
    assert "which is set aside" in why.explain(grid.owner, grid.job("1.0")).sentence


def test_a_missing_mount_holds_nothing_though_the_other_machines_are_busy(grid, play):
    for name in ("bad", "bad2", "bad3", "good"):
        grid.join(name, cpus=2)
    grid.submit(f"{SLEEPER}queue 60")
    play(lambda machine, _: GOES_ON if machine == "good" else NO_FOLDER, seconds=35)
    assert not Job.objects.filter(holds__gt=0).exists()
    assert "The machine bad is set aside for ada's jobs" in [it.title for it in attention.entries(grid.owner)]
    play(lambda machine, _: 0 if machine == "good" else NO_FOLDER)
    assert results() == {("completed", 0, 0, 1): 60}


def test_jobs_that_make_no_output_anywhere_are_held_after_one_run(grid, pair, play):
    grid.submit(f"{SLEEPER}queue 30")
    play(lambda *_: NO_OUTPUT)
    assert (results(), Run.objects.count(), set_aside()) == ({("held", 127, 1, 0): 30}, 30, {})


def test_a_large_machine_where_every_job_fails_is_found_out(grid, play):
    grid.join("bad", cpus=250, memory_mb=10**6)
    grid.join("good", cpus=50, memory_mb=10**6)
    grid.submit(f"{SLEEPER}queue 300")
    play(on_bad(1))
    assert results() == {("completed", 0, 0, 1): 300}


def test_another_users_lone_job_is_not_left_failed_by_a_machine_that_is_known_to_fail(
    grid, pair, play, outsider
):
    grid.submit(f"{SLEEPER}queue 20")
    play(on_bad(1))
    grid.submit(f'{SLEEPER}rank = Machine == "bad"\nqueue', by=outsider)
    play(on_bad(1))
    assert (grid.job("2.0").exit_code, grid.job("2.0").starts) == (0, 2)


@pytest.mark.parametrize("machines", [1, 2, 6])
@pytest.mark.parametrize("jobs", [1, 60])
def test_what_is_missing_everywhere_holds_the_jobs_and_blames_no_machine(grid, play, machines, jobs):
    for number in range(machines):
        grid.join(f"node{number}")
    grid.submit(f"{SLEEPER}queue {jobs}")
    play(lambda *_: NO_FOLDER, seconds=40)
    assert (results(), set_aside()) == ({("held", None, 1, 0): jobs}, {})
    assert set(Job.objects.values_list("hold_code", "hold_reason")) == {(HoldCode.IwdError, NO_FOLDER.reason)}
    assert max(Job.objects.values_list("matches", flat=True)) <= min(machines, MOST_MACHINES)


def test_one_job_whose_own_file_is_missing_is_held_among_siblings_that_run(grid, play):
    for number in range(6):
        grid.join(f"node{number}", cpus=2)
    grid.submit(f"{SLEEPER}queue 60")
    play(lambda _, proc: NO_FOLDER if proc == 20 else 0)
    assert results() == {("completed", 0, 0, 1): 59, ("held", None, 1, 0): 1}
    assert (grid.job("1.20").matches, set_aside()) == (2, {})


def test_a_job_that_no_other_machine_fits_is_held_at_once(grid, pair, play):
    grid.submit(f'{SLEEPER}requirements = Machine == "bad"\nqueue')
    play(on_bad(NO_FOLDER), seconds=1)
    assert (results(), grid.job("1.0").matches) == ({("held", None, 1, 0): 1}, 1)


def test_what_a_job_lacks_where_it_was_submitted_holds_it_though_the_other_machines_stay_busy(grid, play):
    grid.join("good", cpus=1)
    grid.submit()
    play(lambda *_: GOES_ON, seconds=1)
    grid.submit(f"{SLEEPER}queue 30", access_point=grid.join("home", is_access_point=True).machine)
    play(lambda machine, _: GOES_ON if machine == "good" else NO_FOLDER, seconds=40)
    assert (results(), set_aside()) == ({("running", None, 0, 0): 1, ("held", None, 1, 0): 30}, {})


@pytest.fixture
def sent_away(grid, play):
    """2.0 could not start on one machine, and waits for the other, which is busy."""
    grid.join("good", cpus=1)
    grid.submit()
    play(lambda *_: GOES_ON, seconds=1)
    grid.join("bad")
    grid.submit()
    play(lambda machine, _: GOES_ON if machine == "good" else NO_FOLDER, seconds=3)
    assert grid.job("2.0").state_word == "idle"


def test_a_job_does_not_wait_to_be_tried_on_a_machine_that_has_left(grid, play, sent_away):
    grid.agents.pop("good").session.close(said_goodbye=True)
    play(on_bad(NO_FOLDER), seconds=5)
    assert grid.job("2.0").state_word == "held"


def test_a_job_does_not_wait_to_be_tried_on_a_machine_that_an_edit_has_ruled_out(grid, play, sent_away):
    grid.act("edit", "2.0", attributes={"Requirements": 'Machine == "bad"'})
    play(lambda *_: GOES_ON, seconds=3)
    assert grid.job("2.0").state_word == "running"


def test_jobs_that_cannot_start_are_compared_with_held_siblings_in_one_query(grid, pair):
    grid.submit(f"{SLEEPER}queue 8")
    run_cycle()
    for agent in grid.agents.values():
        specs = agent.listen().start
        agent.report(*(Ended(run=it.id, ending=Ending.FAILED, failure=NO_FOLDER) for it in specs))
    with CaptureQueriesContext(connection) as queries:
        review.review()
    assert sum('"hold_subcode" = 2' in str(query["sql"]) for query in queries) == 1


@pytest.mark.parametrize("cpus", [1, 4])
@pytest.mark.parametrize("fails", [
    pytest.param(lambda proc: True, id="all"),
    pytest.param(lambda proc: proc % 3 == 1, id="every third"),
    pytest.param(lambda proc: proc % 7 == 0, id="a few"),
    pytest.param(lambda proc: proc < 4, id="the first"),
    pytest.param(lambda proc: proc >= 30, id="the later half"),
    pytest.param(lambda proc: proc >= 57, id="the last"),
])  # fmt: skip
def test_a_sweep_that_fails_by_itself_runs_each_job_once(grid, play, fails, cpus):
    for name in ("one", "two"):
        grid.join(name, cpus=cpus)
    grid.submit(f"{SLEEPER}queue 60")
    play(lambda _, proc: int(fails(proc)))
    assert [job.exit_code for job in Job.objects.order_by("id")] == [int(fails(proc)) for proc in range(60)]
    assert (Run.objects.count(), set_aside()) == (60, {})


def test_a_machine_that_happens_to_get_all_the_failing_jobs_is_cleared_by_two_of_them(grid, play):
    for name in ("odd", "even"):
        grid.join(name, cpus=1)
    grid.submit(f"{SLEEPER}queue 60")
    play(lambda _, proc: proc % 2)
    assert results() == {("completed", 0, 0, 1): 30, ("completed", 1, 0, 1): 30}
    assert (Run.objects.count(), set_aside()) == (62, {})


def test_failures_that_only_look_like_a_machines_are_tried_elsewhere_once_and_stand(grid, pair, play):
    grid.submit(f"{SLEEPER}queue 60")
    run_cycle()
    long = {run.job_id % 100 for run in Run.objects.filter(machine__name="good")}
    play(lambda _, proc: GOES_ON if proc in long else 1, seconds=15)
    play(lambda _, proc: 0 if proc in long else 1)
    assert results() == {("completed", 0, 0, 1): 4, ("completed", 1, 0, 1): 56}
    assert (max(Job.objects.values_list("starts", flat=True)), set_aside()) == (2, {})
    assert Run.objects.count() == 62


def test_a_machine_that_breaks_amid_a_sweep_of_long_jobs_is_found_out(grid, pair, play):
    grid.submit(f"{SLEEPER}queue 80")
    play(on_bad(0), seconds=3)
    play(lambda machine, _: 1 if machine == "bad" else GOES_ON, seconds=40)
    play(on_bad(1))
    assert (results(), set_aside()) == ({("completed", 0, 0, 1): 80}, {"bad": "ada"})


@pytest.fixture
def in_doubt(clock, grid, pair):
    """1.0 has failed at once, while its siblings have yet to show how they fare."""
    grid.submit(f"{SLEEPER}periodic_hold = ProcId == 0 && NumJobStarts > 0\nqueue 8")
    grid.negotiate()
    grid.finish("1.0", exit_code=1)
    grid.negotiate()
    assert (grid.job("1.0").state_word, violations()) == ("running", [])


@pytest.mark.parametrize(
    ("action", "state"), [("remove", "removed"), ("hold", "completed"), ("vacate", "completed")]
)
def test_acting_on_a_job_whose_failure_is_in_doubt_does_not_run_it_again(grid, in_doubt, action, state):
    grid.act(action, "1.0")
    grid.negotiate()
    assert (grid.job("1.0").state_word, grid.job("1.0").starts, anything_to_review()) == (state, 1, False)


def test_a_restored_pool_does_not_run_a_job_again_whose_failure_was_in_doubt(grid, pair, play):
    """The original may have sent it to the other machine by now."""
    grid.submit(f'{SLEEPER}rank = Machine == "bad"\nqueue')
    run_cycle()
    (spec,) = grid.agents["bad"].listen().start
    grid.agents["bad"].report(Ended(run=spec.id, ending=Ending.FAILED, failure=NO_FOLDER))
    standby.begin("This is a copy from")
    for agent in grid.agents.values():
        agent.connect()
    play(on_bad(NO_FOLDER), seconds=3)
    assert (grid.job("1.0").hold_code, Run.objects.count()) == (HoldCode.PoolRestored, 1)


def test_policy_leaves_a_failure_in_doubt_alone_and_it_stands_once_a_sibling_runs_well_there(
    grid, in_doubt, clock
):
    grid.sweep()
    assert grid.job("1.0").state_word == "running"
    clock.move(QUICK_SECONDS + 1)
    grid.negotiate()
    assert (grid.job("1.0").state_word, grid.job("1.0").exit_code) == ("completed", 1)


def test_a_job_whose_failure_is_in_doubt_can_be_looked_at(in_doubt, client, owner):
    client.force_login(owner)
    for path in (
        "/jobs/1.0/",
        "/jobs/",
        "/submissions/1/",
        "/api/v1/jobs/1.0",
        "/api/v1/jobs/1.0/output/stdout",
    ):
        assert client.get(path).status_code == 200, path
