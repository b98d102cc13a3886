import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0038_interactive_room"),
    ]

    operations = [
        migrations.CreateModel(
            name="InteractiveRun",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="interactive",
                        serialize=False,
                        to="scheduler.run",
                    ),
                ),
                ("seconds", models.FloatField(help_text="Its time limit, from its start.")),
                ("used_at", models.FloatField()),
                ("warned_of_time", models.BooleanField(default=False)),
                ("warned_of_idling_at", models.FloatField(blank=True, null=True)),
                ("end_reason", models.TextField(blank=True, help_text="Set once it has been told to end.")),
            ],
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
                    ("warned", "Warned"),
                    ("ending", "Ending"),
                    ("dismissed", "Dismissed"),
                    ("vanished", "Vanished"),
                ],
                max_length=12,
            ),
        ),
    ]
