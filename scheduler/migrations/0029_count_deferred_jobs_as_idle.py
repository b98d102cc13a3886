"""A deferred job that has a slot, and whose program has yet to start, counts as idle in its submission."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import Count, F

RUNNING = 2


def count_them_as_idle(apps: Apps, schema_editor: object) -> None:
    jobs, submissions = (apps.get_model("scheduler", name).objects for name in ("Job", "Submission"))
    waiting = jobs.filter(state=RUNNING, deadline__isnull=False).values_list("submission")
    for key, count in list(waiting.annotate(Count("id"))):
        submissions.filter(id=key).update(idle=F("idle") + count, running=F("running") - count)


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0028_bulk_actions")]

    operations = [migrations.RunPython(count_them_as_idle)]
