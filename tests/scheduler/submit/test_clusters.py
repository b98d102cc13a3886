import pytest
from django.db.models.expressions import DatabaseDefault

from caraway.errors import BadInput, NotAllowed
from scheduler.models import AccountingGroup, Cluster, Job, State, Submission
from scheduler.submit import clusters
from tests.support.fake_pool import SLEEPER


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(clusters, "CHUNK", 3)


def test_jobs_keep_only_what_differs_from_their_cluster(grid):
    receipt = grid.submit("executable = /bin/echo\narguments = $(Process)\npriority = $(Process)\nqueue 3")
    assert (receipt.cluster.id, receipt.count, receipt.submission.name) == (1, 3, "echo")
    assert receipt.submission.totals["idle"] == 3
    assert [(job.attributes, job.priority) for job in Job.objects.order_by("id")] == [
        ({}, 0),
        ({"Args": '"1"'}, 1),
        ({"Args": '"2"'}, 2),
    ]


@pytest.mark.parametrize("count", [57, 58, 59, 116, 117])
def test_no_job_is_lost_or_mixed_up_where_rows_share_a_statement(grid, count):
    grid.submit(f"{SLEEPER}priority = $(Process)\nqueue {count}")
    assert [job.priority for job in Job.objects.order_by("id")] == list(range(count))


def test_two_submissions_may_share_a_name(grid):
    first, second = grid.submit(name="aaa"), grid.submit(name="aaa")
    grid.act("remove", "1.0")
    assert first.submission.id != second.submission.id
    assert list(Submission.objects.order_by("id").values_list("removed", "idle")) == [(1, 0), (0, 1)]


@pytest.mark.parametrize("at", [0, 1, 7], ids=["first job", "first chunk", "later chunk"])
def test_a_fault_in_any_job_queues_nothing(grid, small_chunks, at):
    sizes = ["1"] * 8
    sizes[at] = "1+"
    with pytest.raises(BadInput):
        grid.submit(f"{SLEEPER}request_cpus = $(n)\nqueue n in ({', '.join(sizes)})")
    assert (Job.objects.count(), Cluster.objects.count(), Submission.objects.count()) == (0, 0, 0)


def test_a_large_cluster_is_hidden_until_it_is_whole(grid, small_chunks):
    seen = []
    grid.submit(f"{SLEEPER}queue 8", on_publish=lambda ledger, cluster: seen.append(Job.objects.count()))
    assert seen == [8] and Job.objects.waiting().count() == 8


def test_what_a_dead_process_left_hidden_is_cleared_away(grid, small_chunks, monkeypatch):
    def die(*_):
        raise SystemExit

    monkeypatch.setattr(
        clusters,
        "open_ledger",
        lambda actor, real=clusters.open_ledger: die() if Job.objects.exists() else real(actor),
    )
    with pytest.raises(SystemExit):
        grid.submit(f"{SLEEPER}queue 8")
    assert (Job.objects.count(), Job.objects.queue().count(), Job.objects.waiting().count()) == (8, 0, 0)
    clusters.discard_abandoned(age=0)
    assert (Job.objects.count(), Submission.objects.count()) == (0, 0)


def test_a_key_submits_once_for_each_user(grid, outsider):
    first, again = grid.submit(idempotency_key="k"), grid.submit(idempotency_key="k")
    assert (again.repeated, again.submission, again.count) == (True, first.submission, 1)
    assert not grid.submit(by=outsider, idempotency_key="k").repeated
    assert Job.objects.count() == 2


def test_a_job_may_start_out_held(grid):
    grid.submit(f"{SLEEPER}hold = $CHOICE(Process, false, true)\nqueue 2")
    assert [(job.state, job.hold_code) for job in Job.objects.order_by("id")] == [
        (State.IDLE, None),
        (State.HELD, 15),
    ]


def test_nobody_can_submit_as_another(grid):
    for claimed in ("bob", "$CHOICE(Process, ada, bob)"):
        with pytest.raises(BadInput, match="belongs to the user who submits"):
            grid.submit(f'{SLEEPER}+Owner = "{claimed}"\nqueue 2')
    assert not Job.objects.exists()
    cluster = grid.submit(f'{SLEEPER}+Owner = "ada"\nqueue 2').cluster
    assert [grid.value(f"{cluster.id}.{proc}", "Owner") for proc in range(2)] == ["ada", "ada"]


@pytest.mark.parametrize(
    "lines",
    [
        "accounting_group_user = bob",
        "accounting_group = tides\naccounting_group_user = bob",
        '+AccountingGroup = "tides.bob"',
        '+AccountingGroup = "$CHOICE(Process, tides.ada, tides.bob)"',
    ],
)
def test_charging_another_name_needs_the_right_to(grid, owner, lines):
    with pytest.raises(NotAllowed, match="bob"):
        grid.submit(f"{SLEEPER}{lines}\nqueue 2")
    owner.may_charge_others = True
    assert grid.submit(f"{SLEEPER}{lines}\nqueue 2").count == 2


def test_a_restricted_group_and_its_subgroups_take_only_members(grid, owner):
    group = AccountingGroup.objects.create(name="Tides", restricted=True)
    with pytest.raises(NotAllowed, match="members"):
        grid.submit(f"{SLEEPER}accounting_group = tides.deep\nqueue")
    group.members.add(owner)
    assert grid.submit(f"{SLEEPER}accounting_group = tides.deep\nqueue").count == 1


def test_a_submit_requirement_may_be_only_a_warning(grid):
    grid.configure(
        "SUBMIT_REQUIREMENT_NAMES = Few\nSUBMIT_REQUIREMENT_Few = ProcId < 2\n"
        "SUBMIT_REQUIREMENT_Few_IS_WARNING = true"
    )
    assert grid.submit(f"{SLEEPER}queue 2").warnings == []
    assert grid.submit(f"{SLEEPER}queue 5").warnings == [
        "The site's submit requirement Few is not met: it needs ProcId < 2"
    ]


def test_one_users_limit_leaves_others_alone(grid, outsider):
    grid.configure("MAX_JOBS_PER_OWNER = 3")
    grid.submit(f"{SLEEPER}queue 2")
    with pytest.raises(NotAllowed, match="limit of 3"):
        grid.submit(f"{SLEEPER}queue 2")
    assert grid.submit(f"{SLEEPER}queue 3", by=outsider).count == 3


@pytest.mark.parametrize(
    ("lines", "auto_clusters"),
    [
        ("", 1),
        ("requirements = TARGET.Cpus > SHARD", 4),
        ("+Half = Shard / 2\nrank = Half", 4),
        ("requirements = TARGET.Cpus > ProcId", 4),
        ("request_disk = $(Process) + 1", 4),
        ("priority = $(Process)", 1),
    ],
)
def test_jobs_share_an_auto_cluster_only_if_matching_cannot_tell_them_apart(grid, lines, auto_clusters):
    grid.submit(f"{SLEEPER}+Shard = $(Process)\n{lines}\nqueue 4")
    assert [grid.value(f"1.{proc}", "Shard") for proc in range(4)] == [0, 1, 2, 3]
    assert (
        len(set(Job.objects.exclude(auto_cluster=None).values_list("auto_cluster", flat=True)))
        == auto_clusters
    )


def test_the_limit_on_queued_jobs_counts_one_job_in_the_singular(grid):
    grid.configure("MAX_JOBS_PER_OWNER = 1")
    grid.submit(f"{SLEEPER}queue")
    with pytest.raises(NotAllowed, match="You have 1 unfinished job, and 1 more"):
        grid.submit(f"{SLEEPER}queue")


@pytest.mark.parametrize(
    "name", ["LastRemoteHost", "LastHoldReason", "ReleaseReason", "LastReleaseReason", "RemoveReason"]
)
def test_matching_may_read_what_a_new_job_has_yet_to_get(grid, name):
    grid.join()
    grid.submit(f"{SLEEPER}requirements = isUndefined({name}) && TARGET.Name =!= {name}\nqueue")
    grid.negotiate()
    assert grid.job("1.0").state == State.RUNNING


def test_a_job_that_is_not_saved_has_no_placeholder_for_a_value():
    assert [name for name, value in vars(Job()).items() if isinstance(value, DatabaseDefault)] == []


@pytest.mark.parametrize("chunk", [2, 100], ids=["large", "small"])
def test_two_submissions_at_once_cannot_together_pass_the_owners_limit(grid, monkeypatch, chunk):
    grid.configure("MAX_JOBS_PER_OWNER = 5")
    monkeypatch.setattr(clusters, "CHUNK", chunk)
    prepare = clusters._prepare

    def overtaken(*arguments):
        monkeypatch.setattr(clusters, "_prepare", prepare)
        grid.submit(f"{SLEEPER}queue 4")
        return prepare(*arguments)

    monkeypatch.setattr(clusters, "_prepare", overtaken)
    with pytest.raises(NotAllowed, match="MAX_JOBS_PER_OWNER"):
        grid.submit(f"{SLEEPER}queue 4")
    assert Job.objects.count() == 4
