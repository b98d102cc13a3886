from django.db import migrations, models

ENDINGS = ("exited", "stopped", "failed", "memory", "lost")


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0035_measured_usage"),
    ]

    operations = [
        migrations.AlterField(
            model_name="run",
            name="ending",
            field=models.CharField(blank=True, choices=[(name, name) for name in ENDINGS], max_length=8),
        ),
    ]
