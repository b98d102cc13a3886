"""The SQL that a constraint implies must never lose a job for which the constraint is true."""

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from caraway.language import classads
from caraway.language.values import is_true
from scheduler.jobs import queries
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import with_clusters
from scheduler.jobs.selection import Selection, candidates
from scheduler.models import Job

VALUES = [
    "0",
    "1",
    "2",
    "5",
    "-1",
    "010",
    "2.0",
    "1.5",
    '"2"',
    "true",
    "undefined",
    "error",
    "1 + 1",
    "ProcId",
    "99999999999999999999",
    r'"\"Shard\":\"1\""',
]
NAMES = ["Shard", "shard", "MY.Shard", "Missing", "JobPrio", "jobstatus", "ClusterId", "ProcId", "ExitCode",
         "HoldReasonCode", "NumJobStarts", "Owner", "QDate", "true"]  # fmt: skip

clauses = st.builds(
    str.format,
    st.sampled_from(["{} {} {}", "({} {} {})", "!({} {} {})", "{} {} {} + 1"]),
    st.sampled_from(NAMES),
    st.sampled_from(["==", "=?=", "is", "IS", "!=", "=!=", "<", "<=", ">", ">=", "<<"]),
    st.sampled_from(["0", "1", "2", "5", "8", "99999999999", '"ADA"', '"2"', "1.5"]),
)
constraints = st.recursive(
    clauses,
    lambda part: st.builds(
        str.format,
        st.sampled_from(["{} && {}", "{} && {}", "{} || {}", "({} && {})", "{} ? true : {}"]),
        part,
        part,
    ),
    max_leaves=3,
)


@pytest.fixture
def jobs(grid):
    grid.join(cpus=1)
    for name in ("Shard", "SHARD"):
        grid.submit("executable = /bin/true\n" + "".join(f"+{name} = {it}\nqueue\n" for it in VALUES))
    grid.submit("executable = /bin/true\n+Shard = 2\npriority = $(Process)\nqueue 3")
    grid.negotiate()
    grid.finish(Job.objects.get(state=2).label, exit_code=2)
    grid.act("hold", "2.3")
    return with_clusters(Job.objects.order_by("id"))


@settings(derandomize=True, max_examples=400, deadline=None, suppress_health_check=list(HealthCheck))
@given(constraints)
@example("Shard >= 1 && Shard < 5")
@example("Shard > 7 && shard <= 8 && Shard <= 8")
def test_a_query_agrees_with_evaluating_each_job(jobs, owner, constraint):
    rows, _ = queries.page(owner, Selection(constraint=constraint, scope="all"), [])
    expected = [job.id for job in jobs if is_true(classads.evaluate(constraint, JobAd(job)))]
    assert [row[0] for row in rows] == expected


@pytest.mark.parametrize("constraint", ["Shard >= 50 && Shard < 60", "(Shard == 7)", "JobPrio > 90"])
def test_simple_clauses_are_decided_in_sql(grid, owner, constraint):
    grid.submit("executable = /bin/true\n+Shard = $(Process)\npriority = $(Process)\nqueue 100")
    assert 1 <= candidates(Selection(constraint=constraint), owner).count() <= 11


def test_an_owner_is_found_by_the_name_in_the_ad_where_jobs_may_be_an_attached_pools(grid, owner):
    """There the ad has the other pool's name for the user."""
    cluster = grid.submit().cluster
    cluster.ad["Owner"] = '"alovelace"'
    cluster.save()
    for selection in ({"pool": "all"}, {"ids": ["1"]}):
        assert queries.totals(owner, Selection(constraint='Owner == "alovelace"', **selection))["idle"] == 1
