from django.db import migrations, models

_REASONS = ("hold_reason", "last_hold_reason", "release_reason", "last_release_reason", "remove_reason")
_FIELDS = {"host": {"help_text": "The slot of its latest run."}} | {name: {} for name in _REASONS}


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0008_dismissed_dags")]

    # The table stays as it is, and SQLite would copy it for each field
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("job", name, models.TextField(blank=True, db_default="", default="", **more))
                for name, more in _FIELDS.items()
            ]
        )
    ]
