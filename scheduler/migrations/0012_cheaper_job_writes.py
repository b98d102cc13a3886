from importlib import import_module
from typing import Any

from django.conf import settings
from django.db import migrations, models

AlterOnPostgreSQL = import_module("scheduler.migrations.0006_unchecked_event_keys").AlterOnPostgreSQL

# A change of state adds an entry beside the job's old one in these. With room for it, no page is split.
KEPT_IN_PLACE = ("scheduler_job_pkey", "job_by_owner", "job_by_submission", "job_queue")
MOVED = ("job_by_state", "job_by_hold", "job_history", "job_waiting")


def store_indexes_for_updates(_: Any, schema_editor: Any) -> None:
    """Every key holds the job's id, so looking for duplicates to merge is wasted work."""
    if schema_editor.connection.vendor == "postgresql":
        for name in KEPT_IN_PLACE:
            schema_editor.execute(f"ALTER INDEX {name} SET (fillfactor = 45)")
        for name in KEPT_IN_PLACE + MOVED:
            schema_editor.execute(f"ALTER INDEX {name} SET (deduplicate_items = off)")


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0011_remove_shape_significant")]

    operations = [
        AlterOnPostgreSQL(
            model_name="job",
            name="owner",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=models.PROTECT,
                related_name="jobs",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        AlterOnPostgreSQL(
            model_name="job",
            name="shape",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=models.DO_NOTHING,
                related_name="jobs",
                to="scheduler.shape",
            ),
        ),
        AlterOnPostgreSQL(
            model_name="job",
            name="submission",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=models.DO_NOTHING,
                related_name="jobs",
                to="scheduler.submission",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(in_queue=True, state__gte=3, state__lte=4),
                fields=["state", "id"],
                name="job_lingering",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(condition=models.Q(run__isnull=False), fields=["run"], name="job_by_run"),
        ),
        migrations.RunPython(store_indexes_for_updates, migrations.RunPython.noop),
    ]
