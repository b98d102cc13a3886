"""An upgrade keeps the links between submissions and their reruns."""

from importlib import import_module
from pathlib import Path

from django.apps import apps

from scheduler import migrations
from scheduler.models import Event, Submission
from tests.support.fake_pool import SLEEPER

(_FILE,) = Path(migrations.__file__).parent.glob("*_rerun_of.py")
upgrade = import_module(f"{migrations.__name__}.{_FILE.stem}")


def links():
    return list(Submission.objects.order_by("id").values_list("rerun_of", flat=True))


def test_a_link_in_an_event_is_kept_if_its_submit_file_lists_the_earlier_jobs(grid):
    for source in ("queue", "# Was job 1.0\nqueue", "queue"):
        grid.submit(f"{SLEEPER}queue", source=source)
    Event.objects.filter(cluster__in=(2, 3)).update(data={"first": 0, "count": 1, "rerun_of": 1})
    upgrade.link_reruns(apps, None)
    assert links() == [None, 1, None]


def test_a_dag_stays_linked_to_the_failed_run_that_it_went_on_from(flow):
    flow.submit("JOB a missing.sub")
    flow.submit()
    Submission.objects.update(rerun_of=None)
    upgrade.link_dags(apps, None)
    assert links() == [None, 1]
