from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0032_rerun_of")]

    operations = [
        migrations.AddField(
            "upload",
            "template",
            models.ForeignKey(
                "scheduler.submittemplate", models.CASCADE, null=True, blank=True, related_name="+"
            ),
        )
    ]
