from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0009_job_text_defaults")]

    operations = [
        migrations.AddField(
            "cluster",
            "directory",
            models.TextField(blank=True, db_default="", default="", help_text="Where it was submitted, if known."),
        ),
        migrations.AddField(
            "submission",
            "files_deleted",
            models.BooleanField(db_default=False, default=False, help_text="From the spool, on request."),
        ),
    ]
