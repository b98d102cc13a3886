from django.db import migrations, models

ENDINGS = ("exited", "stopped", "failed", "disk", "memory", "lost")


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0036_out_of_memory_ending"),
    ]

    operations = [
        migrations.AlterField(
            model_name="run",
            name="ending",
            field=models.CharField(blank=True, choices=[(name, name) for name in ENDINGS], max_length=8),
        ),
    ]
