from django.db import migrations, models

from scheduler.migrations._operations import AddColumn


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0037_out_of_disk_ending"),
    ]

    operations = [
        AddColumn(
            model_name="slot",
            name="interactive_room",
            field=models.JSONField(blank=True, help_text="What it keeps for interactive jobs.", null=True),
        ),
    ]
