"""A removed DAG's controller counts in its submission until it has left the queue."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import F

REMOVED, SCHEDULER_UNIVERSE = 3, 7


def count_them(apps: Apps, schema_editor: object) -> None:
    jobs, submissions = (apps.get_model("scheduler", name).objects for name in ("Job", "Submission"))
    winding_up = jobs.filter(left_at=None, state=REMOVED, cluster__universe=SCHEDULER_UNIVERSE)
    for key in list(winding_up.values_list("submission", flat=True)):
        submissions.filter(id=key).update(controllers=F("controllers") + 1, finished_at=None)


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0002_submission_request_digest")]

    operations = [migrations.RunPython(count_them)]
