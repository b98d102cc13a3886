from django.db import migrations, models

KINDS = [
    "submitted",
    "matched",
    "launched",
    "started",
    "resized",
    "completed",
    "retried",
    "evicted",
    "held",
    "released",
    "removed",
    "suspended",
    "continued",
    "edited",
    "warned",
    "ending",
    "entered",
    "dismissed",
    "vanished",
]


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0039_interactive_runs"),
    ]

    operations = [
        migrations.AlterField(
            model_name="event",
            name="kind",
            field=models.CharField(choices=[(name, name.title()) for name in KINDS], max_length=12),
        ),
    ]
