"""What jobs copy from their submitter's environment does not stay in the database."""

import time

import pytest
from django.apps import apps

from caraway.errors import BadInput, Conflict
from caraway.language.dag.local import gather
from caraway.language.dag.workflow import Options
from caraway.language.submit import LocalSide, parse
from scheduler.dags import submission
from scheduler.maintenance import retention
from scheduler.models import Machine, PoolState
from scheduler.operations import dags
from scheduler.submit import clusters, resubmission
from tests.support.fake_pool import SLEEPER

SECRET = "hunter2"
VARIABLES = {"TOKEN": SECRET, "HOME": "/home/ada"}


def holders():
    """The tables in which the secret is."""
    models = apps.get_app_config("scheduler").get_models()
    return {model.__name__ for model in models if SECRET in str(list(model.objects.values_list()))}


def submit(grid, *lines, count=1):
    text = "\n".join([SLEEPER, "should_transfer_files = NO", *lines, f"queue {count}"])
    description = parse(text, local=LocalSide("/tmp", VARIABLES))._replace(directory=None)
    return clusters.submit(grid.owner, description, source=text)


def tidy_after(days):
    PoolState.objects.update(accounted_at=time.time())
    retention.prune(time.time() + days * 86400)


@pytest.mark.parametrize("own", ["environment = N=$(Process)", "env = N=$(Process)"])
def test_by_default_only_the_copied_variables_go_a_month_after_the_end(grid, own):
    submit(grid, "getenv = true", own, count=2)
    grid.act("edit", "1.0", attributes={"Environment": '"N=0"', "Env": '"N=0"'})
    grid.act("remove", "1.0")
    tidy_after(1000)
    assert holders() == {"Cluster", "Job", "Event"}, "job 1.1 has yet to end"
    grid.act("remove", "1.1")
    tidy_after(29)
    assert holders() == {"Cluster", "Job", "Event"}
    tidy_after(31)
    assert holders() == set()
    assert (grid.value("1.1", "Environment") or grid.value("1.1", "Env")) == "N=1"
    assert grid.value("1.1", "ErasedVariables") == "HOME TOKEN"


def test_a_job_is_not_submitted_again_without_its_erased_variables(grid):
    submit(grid, "getenv = TOKEN")
    grid.act("remove", "1.0")
    tidy_after(31)
    text = resubmission.text_for_job(grid.job("1.0"))
    assert "getenv = TOKEN\n" in text
    with pytest.raises(BadInput, match="only with condor_submit"):
        grid.submit(text)


def test_the_copy_that_submitting_again_spells_out_goes_too(grid):
    submit(grid, "getenv = true", count=2)
    text = resubmission.text_for_job(grid.job("1.0"))
    assert SECRET in text
    grid.submit(text, source=text)
    for label in ("1.0", "1.1", "2.0"):
        grid.act("remove", label)
    tidy_after(31)
    assert holders() == set()


def test_pruning_leaves_no_copy_in_any_attribute(grid):
    grid.configure("HISTORY_RETENTION_DAYS = 1")
    submit(grid, "getenv = true", "arguments = $ENV(TOKEN)", "rank = size(Environment)")
    grid.join()
    grid.negotiate()
    assert holders() == {"Cluster", "AutoCluster"}
    grid.act("remove", "1.0")
    grid.negotiate()
    tidy_after(2)
    assert holders() == set()


@pytest.mark.parametrize("history_days", ["", "1"])
def test_a_dags_environment_goes_and_it_is_not_retried_without_it(flow, history_days):
    flow.grid.configure(f"HISTORY_RETENTION_DAYS = {history_days}")
    flow.write("flow.dag", "JOB a copying.sub\nSCRIPT PRE a /bin/true pre")
    flow.write("copying.sub", "executable = /bin/true\ntransfer_executable = false\ngetenv = true\nqueue")
    sources, _ = gather(["flow.dag"], str(flow.folder), Options())
    location = submission.DagLocation(flow.machine, str(flow.folder), VARIABLES)
    flow.follow(submission.accept(flow.grid.owner, sources, Options(), location))
    flow.settle()
    flow.end_script("pre")
    flow.finish("a", 1)
    assert holders() == {"Cluster", "Dag"}
    if history_days:
        Machine.objects.update(logged_through=10**9)
    tidy_after(2 if history_days else 31)
    assert holders() == set()
    if not history_days:
        with pytest.raises(Conflict, match="has been erased"):
            dags.retry(flow.grid.owner, flow.submission, {})
