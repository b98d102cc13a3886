"""Why a job waits: each cause's sentence, its evidence, and the change that is offered."""

import time

import pytest

from caraway.errors import Conflict, NotAllowed
from caraway.language.submit import parse
from scheduler.models import Machine
from scheduler.negotiation import why
from scheduler.operations import drains
from scheduler.operations.fixes import apply_fix
from scheduler.submit import clusters
from tests.support.fake_pool import SLEEPER
from tests.support.queue import running, submit

pytestmark = pytest.mark.django_db

RACKS = 'HasSolver = true\nRack = "north"\nSTARTD_ATTRS = HasSolver, Rack\n'


def answer(grid, label, by=None):
    return why.explain(by or grid.owner, grid.job(label))


@pytest.mark.parametrize(
    ("knobs", "lines", "cause", "sentence", "fix"),
    [
        (
            "",
            "request_memory = 20 GB",
            "too_large",
            "No machine is large enough: it asks for 20 GB of memory, "
            "and the largest slot has 16 GB of memory.",
            "Ask for 16 GB of memory",
        ),
        (
            "",
            "request_gpus = 1",
            "too_large",
            "No machine is large enough: it asks for 1 GPU, and no machine has any.",
            None,
        ),
        (
            "",
            "request_cpus = 8\nrequest_memory = 10 GB\nrequest_disk = 1 GB",
            "too_large",
            "No machine is large enough: no one slot has 8 cores, 10 GB of memory and 1 GB of disk.",
            "Ask for 2 cores",
        ),
        (
            RACKS,
            "requirements = HasSolvr && Memory > 1",
            "requirements",
            "No machine meets its requirement HasSolvr: no machine has an attribute named HasSolvr. "
            "Did you mean HasSolver?",
            "Change HasSolvr to HasSolver",
        ),
        (
            RACKS,
            'requirements = Rack == "south"',
            "requirements",
            'No machine meets its requirement Rack == "south": the machines have Rack = "north".',
            'Drop Rack == "south"',
        ),
        (
            "",
            'requirements = Machine == "wide" && Memory > 9000',
            "requirements",
            "No machine meets all its requirements at once: Memory > 9000 rules out those that meet the ones "
            "before it.",
            'Drop Machine == "wide"',
        ),
        (
            "",
            'requirements = Machine == "deep"\nrequest_cpus = 3',
            "requirements",
            "No machine meets all its requirements at once: TARGET.Cpus >= RequestCpus rules out those "
            "that meet the ones before it.",
            'Drop Machine == "deep"',
        ),
        (
            "",
            "requirements = TARGET.Foo && TARGET.Baz",
            "requirements",
            "No machine meets its requirement TARGET.Foo: no machine has an attribute named Foo.",
            "Drop TARGET.Foo and TARGET.Baz",
        ),
        (
            'START = Cpus > 0 && TARGET.Project =?= "tides"',
            "",
            "refused",
            'All 2 machines that fit it refuse it: START needs TARGET.Project =?= "tides".',
            'Set Project to "tides"',
        ),
        (
            'START = Owner == "bob"',
            "",
            "refused",
            'All 2 machines that fit it refuse it: START needs Owner == "bob".',
            None,
        ),
        ("START = false", "", "refused", "All 2 machines that fit it refuse it: START needs false.", None),
        (
            RACKS,
            'requirements = Rack == "Nrth"',
            "requirements",
            'No machine meets its requirement Rack == "Nrth": the machines have Rack = "north".',
            'Change "Nrth" to "north"',
        ),
        (
            "SOLVER_LIMIT = 2",
            "concurrency_limits = solver:3",
            "over_limit",
            "It needs 3 of the limit solver, which is only 2 in all.",
            "Ask for 2 of solver",
        ),
        (
            "GROUP_NAMES = ice\nGROUP_QUOTA_ice = 2",
            "accounting_group = ice\nrequest_cpus = 3",
            "over_quota",
            "It needs 3 cores, and the whole quota of its group ice is 2 cores.",
            "Ask for 2 cores",
        ),
    ],
)
def test_a_job_that_can_never_run_is_told_so_and_its_fix_works(grid, knobs, lines, cause, sentence, fix):
    grid.configure(knobs)
    grid.join("wide", cpus=8, memory_mb=8192)
    grid.join("deep", cpus=2, memory_mb=16384)
    submit(grid, 2, lines)
    grid.negotiate()
    found = answer(grid, "1.0")
    assert (found.cause, found.sentence, found.fix and found.fix.label) == (cause, sentence, fix)
    assert grid.job("1.0").auto_cluster.refusal["cause"] == cause
    assert [(it.count, it.job_label, it.sentence) for it in why.stuck_submissions(grid.owner)] == [
        (2, "1.0", sentence)
    ]
    if fix:
        assert apply_fix(grid.owner, grid.job("1.0"), fix) == 1
        grid.negotiate()
        assert running() == ["1.0"]


@pytest.mark.parametrize(
    ("knobs", "lines", "cause", "sentence"),
    [
        ("", "", "busy", "The one machine that fits it is busy."),
        (
            "MACHINE_RESOURCE_GPUs = 2",
            "request_gpus = 1",
            "busy",
            "The one machine that fits it is busy: there are cores free, but not 1 GPU with them.",
        ),
        (
            "SOLVER_LIMIT = 2",
            "concurrency_limits = Solver",
            "limit",
            "The limit solver is used up, and it needs 1 of the 2: ada holds 2.",
        ),
        (
            "GROUP_NAMES = ice\nGROUP_QUOTA_ice = 2",
            "accounting_group = ice",
            "quota",
            "Its group ice is at its quota of 2 cores: ice.ada holds 2.",
        ),
    ],
)
def test_a_job_that_only_has_to_wait_is_told_for_what(grid, knobs, lines, cause, sentence):
    grid.configure(knobs)
    grid.join()
    submit(grid, 9, lines)
    grid.negotiate()
    found = answer(grid, "1.8")
    assert (found.cause, found.sentence, found.hopeless) == (cause, sentence, False)
    assert why.stuck_submissions(grid.owner) == []


def test_the_user_who_is_ahead_in_fair_share_is_named(grid, outsider):
    grid.join()
    submit(grid, 9)
    grid.negotiate()
    submit(grid, 1, by=outsider)
    grid.negotiate()
    assert "bob is ahead in fair share" in answer(grid, "1.8").sentence
    assert answer(grid, "2.0", outsider).cause == "busy"


def test_only_an_operator_is_offered_to_turn_a_machine_on(grid, operator):
    grid.join("a")
    grid.join("b")
    drains.turn_off(operator, "a")
    drains.drain(operator, "b")
    submit(grid, 1)
    grid.negotiate()
    found = answer(grid, "1.0")
    assert found.sentence == "No machine that fits it is taking jobs: a is off; b is draining."
    assert found.fix is None
    apply_fix(operator, grid.job("1.0"), "Turn on a")
    grid.negotiate()
    assert running() == ["1.0"]

    submit(grid, 1, 'requirements = Machine == "b"')
    grid.negotiate()
    apply_fix(operator, grid.job("2.0"), "Stop draining b")
    grid.negotiate()
    assert running() == ["1.0", "2.0"]


def test_an_agent_that_cannot_switch_accounts_is_named(grid):
    grid.join()
    Machine.objects.update(accounts={"own": "eve", "can_switch": False})
    submit(grid, 1)
    grid.negotiate()
    assert answer(grid, "1.0").sentence.startswith("It fits node1, but its agent cannot switch accounts")


def test_each_clause_is_counted(grid):
    grid.join("a", memory_mb=1000)
    grid.join("b", memory_mb=3000)
    text = f'{SLEEPER}requirements = (Memory > 2000 && (Machine == "a" || false))\nqueue'
    expansion, _ = clusters.preview(grid.owner, parse(text))
    survey, _ = why.preview(expansion.cluster_ad, grid.owner)
    counts = [(it.text, it.machines, it.together) for it in survey.clauses[:3]]
    assert counts[:2] == [("Memory > 2000", 1, 1), ('Machine == "a" || false', 1, 0)]
    assert (counts[2][1], survey.machines, survey.suitable) == (2, 2, 0)


def test_a_submission_sums_up_its_causes_and_keeps_the_details_from_others(grid, outsider):
    grid.join(cpus=1)
    later = f"deferral_time = {int(time.time()) + 9000}"
    text = f"{SLEEPER}queue 4\nrequest_cpus = 2\nqueue 2\nrequest_cpus = 1\n{later}\nqueue 1"
    submission = grid.submit(text).submission
    grid.negotiate()
    submission.refresh_from_db()
    summary = why.summarise(grid.owner, submission)
    assert [(it.cause, it.count, it.job_label) for it in summary] == [
        ("too_large", 2, "1.4"),
        ("busy", 3, "1.1"),
        ("deferred", 1, "1.6"),
    ]
    assert why.summarise(outsider, submission)[0].sentence == "No machine is large enough."
    assert why.stuck_submissions(outsider) == []
    with pytest.raises(NotAllowed):
        answer(grid, "1.4", outsider)


def test_a_fix_can_go_to_all_like_it_but_not_once_it_is_out_of_date(grid):
    grid.join(cpus=2)
    submit(grid, 3, "request_cpus = 9")
    submit(grid, 1, "request_cpus = 9")
    grid.negotiate()
    with pytest.raises(Conflict):
        apply_fix(grid.owner, grid.job("1.0"), "Ask for 4 cores")
    assert apply_fix(grid.owner, grid.job("1.0"), "Ask for 2 cores", to_all=True) == 3
    assert [grid.value(label, "RequestCpus") for label in ("1.2", "2.0")] == [2, 9]


def test_rest_gives_the_answer_with_its_evidence(grid, client, outsider):
    grid.join()
    submission = submit(grid, 1, "request_cpus = 9").submission
    submit(grid, 1)
    grid.negotiate()
    client.force_login(grid.owner)
    found = client.get("/api/v1/jobs/1.0/why").json()
    assert (found["cause"], found["hopeless"]) == ("too_large", True)
    assert found["survey"]["sizes"][0] == {"resource": "cpus", "asked": 9, "largest": 4}
    assert found["fix"]["attributes"] == {"RequestCpus": "4"}
    (summed,) = client.get(f"/api/v1/submissions/{submission.id}/why").json()["causes"]
    assert (summed["job"], summed["count"], summed["sentence"]) == ("1.0", 1, found["sentence"])
    assert client.get("/api/v1/jobs/2.0/why").status_code == 409
    client.force_login(outsider)
    assert client.get("/api/v1/jobs/1.0/why").status_code == 403
    assert client.post("/jobs/1.0/fix/", {"fix": "Ask for 4 cores"}).status_code == 403
    assert grid.value("1.0", "RequestCpus") == 9


def test_a_large_pool_is_not_analysed_to_say_that_it_is_busy(grid, monkeypatch):
    grid.join(cpus=1)
    submission = grid.submit("executable = /bin/true\nqueue 2").submission
    grid.negotiate()
    submission.refresh_from_db()
    monkeypatch.setattr("scheduler.negotiation.why.explanations.LARGE_POOL", 0)
    monkeypatch.delattr("scheduler.negotiation.why.explanations.load_machines")
    (waiting,) = why.summarise(grid.owner, submission)
    assert (waiting.count, waiting.sentence) == (1, "Every machine that fits it is busy.")
