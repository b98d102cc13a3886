from django.db import migrations, models

from scheduler.migrations._operations import AddColumn


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0029_count_deferred_jobs_as_idle")]

    operations = [
        AddColumn(
            model_name="run",
            name="landed",
            field=models.TextField(
                blank=True,
                db_default="",
                default="",
                help_text="Outputs sent to its owner's folder, one on each line.",
            ),
        ),
    ]
