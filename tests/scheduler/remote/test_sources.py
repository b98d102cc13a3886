"""Choosing a source, and what an attached one answers from its mirrored rows."""

import pytest

from caraway.errors import NotAllowed, NotFound
from scheduler.models import AttachedPool, Schedd
from scheduler.models.usage import PERIOD
from scheduler.negotiation.planner.plan import Cause
from scheduler.remote import sources
from scheduler.remote.attached import job_rows

MIRRORED = "1000000007.0"


@pytest.fixture
def campus(grid):
    """An attached pool with no slots, whose schedd has two idle jobs and a held one in cluster 7."""
    pool = AttachedPool.objects.create(name="campus")
    schedd = Schedd.objects.create(id=1, pool=pool, name="ap")
    shared = 'ClusterId = 7\nQDate = 1000\nOwner = "bo"\nJobUniverse = 5\nRequirements = true'
    ads = [f"{shared}\nProcId = {proc}\nJobStatus = {status}" for proc, status in enumerate((1, 1, 5))]
    job_rows.record(schedd, ads)
    return sources.named("campus")


@pytest.mark.parametrize("name", ["", "own", "all"])
def test_this_pool_is_the_source_unless_an_attached_one_is_named(name):
    assert sources.named(name) is sources.OWN


def test_a_pool_that_is_not_attached_is_not_found(campus):
    with pytest.raises(NotFound, match="No HTCondor pool named other"):
        sources.named("other")


def test_each_source_has_only_its_own_jobs_and_submissions(grid, campus):
    grid.submit("executable = /bin/true\nqueue")
    assert [job.label for job in sources.OWN.jobs()] == ["1.0"]
    assert (campus.jobs().count(), campus.submissions().get().size) == (3, 3)
    assert sources.OWN.submissions().get().size == 1


def test_what_a_jobs_source_can_do_is_known_without_a_query(grid, campus, django_assert_num_queries):
    job = grid.job(MIRRORED)
    with django_assert_num_queries(0):
        source = sources.of_job(job)
        assert not source.has_files
    assert source.name == "campus"


def test_only_one_who_controls_a_mirrored_job_is_told_why_it_waits(grid, campus):
    job = grid.job(MIRRORED)
    with pytest.raises(NotAllowed):
        campus.explain(grid.owner, job)
    (for_admin,) = campus.summarise_waiting(grid.admin, job.submission)
    (for_other,) = campus.summarise_waiting(grid.owner, job.submission)
    assert (for_admin.cause, for_admin.count, for_admin.job_label) == (Cause.ELSEWHERE, 2, MIRRORED)
    assert for_admin.sentence == campus.explain(grid.admin, job).sentence
    assert for_other.sentence == f"{for_other.title}."


@pytest.mark.parametrize(
    ("submitter", "group", "user"),
    [("nice-user.bo@x", "nice-user", "bo@x"), ("tides.bo@x", "", "bo@x"), ("jo.march@x", "", "jo.march@x")],
)
def test_an_attached_pools_usage_names_the_person_of_an_unlisted_group(campus, submitter, group, user):
    campus.pool.usage.create(starts_at=PERIOD, submitter=submitter, group="", core_seconds=60)
    (total,) = campus.usage_report(0, 2 * PERIOD)
    assert (total.group, total.user) == (group, user)


def test_an_attached_pools_usage_names_a_user_apart_from_their_group(campus):
    campus.pool.usage.create(starts_at=PERIOD, submitter="physics.bo@x", group="physics", core_seconds=7200)
    (total,) = campus.usage_report(0, 2 * PERIOD)
    assert (total.group, total.user, total.core_hours) == ("physics", "bo@x", 2)
    points = campus.usage_history(["physics.bo@x"], 0, PERIOD, 2)["physics.bo@x"]
    assert [point.core_seconds for point in points] == [0, 7200]
