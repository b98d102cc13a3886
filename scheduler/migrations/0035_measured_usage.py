from django.db import migrations, models

from scheduler.migrations._operations import AddColumn


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0034_machine_settings"),
    ]

    operations = [
        AddColumn(
            model_name="job",
            name="committed_seconds",
            field=models.FloatField(db_default=0, default=0, help_text="Wall time whose work was kept."),
        ),
        AddColumn(
            model_name="job",
            name="committed_slot_seconds",
            field=models.FloatField(db_default=0, default=0),
        ),
        AddColumn(
            model_name="job",
            name="committed_suspended_seconds",
            field=models.FloatField(db_default=0, default=0),
        ),
        AddColumn(
            model_name="job",
            name="cpus_usage",
            field=models.FloatField(blank=True, help_text="Cores that its latest run kept busy.", null=True),
        ),
        AddColumn(
            model_name="job",
            name="image_size_kb",
            field=models.BigIntegerField(db_default=0, default=0, help_text="The most memory of any run."),
        ),
        AddColumn(
            model_name="job",
            name="inputs",
            field=models.JSONField(blank=True, help_text="The files that its runs received.", null=True),
        ),
        AddColumn(
            model_name="job",
            name="last_wall_seconds",
            field=models.FloatField(blank=True, help_text="Of the run that ended last.", null=True),
        ),
        AddColumn(
            model_name="job",
            name="measured",
            field=models.BooleanField(
                db_default=False, default=False, help_text="One has reported its usage."
            ),
        ),
        AddColumn(
            model_name="job",
            name="outputs",
            field=models.JSONField(blank=True, help_text="The files that its runs sent.", null=True),
        ),
        AddColumn(
            model_name="job",
            name="peak_disk_kb",
            field=models.BigIntegerField(db_default=0, default=0, help_text="The most disk of any run."),
        ),
        AddColumn(
            model_name="job",
            name="scratch_files",
            field=models.BigIntegerField(blank=True, null=True),
        ),
        AddColumn(
            model_name="job",
            name="slot_seconds",
            field=models.FloatField(db_default=0, default=0, help_text="Wall time, by its slots' weights."),
        ),
        AddColumn(
            model_name="job",
            name="total_system_cpu",
            field=models.FloatField(db_default=0, default=0),
        ),
        AddColumn(
            model_name="job",
            name="total_user_cpu",
            field=models.FloatField(db_default=0, default=0, help_text="CPU seconds of all its runs."),
        ),
        AddColumn(
            model_name="run",
            name="committed_seconds",
            field=models.FloatField(db_default=0, default=0, help_text="Wall time whose work was kept."),
        ),
        AddColumn(
            model_name="run",
            name="inputs",
            field=models.JSONField(blank=True, help_text="The files that it received.", null=True),
        ),
        AddColumn(
            model_name="run",
            name="outputs",
            field=models.JSONField(blank=True, help_text="The files that it sent.", null=True),
        ),
        AddColumn(
            model_name="run",
            name="peak_disk_kb",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        AddColumn(
            model_name="run",
            name="uncommitted_suspended_seconds",
            field=models.FloatField(db_default=0, default=0),
        ),
        AddColumn(
            model_name="run",
            name="wall_seconds",
            field=models.FloatField(db_default=0, default=0, help_text="Its age when it was last measured."),
        ),
        migrations.AlterField(
            model_name="event",
            name="kind",
            field=models.CharField(
                choices=[
                    ("submitted", "Submitted"),
                    ("matched", "Matched"),
                    ("launched", "Launched"),
                    ("started", "Started"),
                    ("resized", "Resized"),
                    ("completed", "Completed"),
                    ("retried", "Retried"),
                    ("evicted", "Evicted"),
                    ("held", "Held"),
                    ("released", "Released"),
                    ("removed", "Removed"),
                    ("suspended", "Suspended"),
                    ("continued", "Continued"),
                    ("edited", "Edited"),
                    ("dismissed", "Dismissed"),
                    ("vanished", "Vanished"),
                ],
                max_length=12,
            ),
        ),
    ]
