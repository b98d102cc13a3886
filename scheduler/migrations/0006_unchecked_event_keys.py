from typing import Any

from django.db import migrations, models


class AlterOnPostgreSQL(migrations.AlterField):
    """SQLite's check is cheap, and it could drop it only by copying the table and forgetting the last id."""

    def database_forwards(self, app_label: str, schema_editor: Any, *states: Any, **named: Any) -> None:
        if schema_editor.connection.vendor == "postgresql":
            super().database_forwards(app_label, schema_editor, *states, **named)


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0005_token_parent")]

    operations = [
        AlterOnPostgreSQL(
            model_name="event",
            name="job",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                null=True,
                on_delete=models.DO_NOTHING,
                related_name="events",
                to="scheduler.job",
            ),
        ),
        AlterOnPostgreSQL(
            model_name="event",
            name="cluster",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=models.DO_NOTHING,
                related_name="events",
                to="scheduler.cluster",
            ),
        ),
    ]
