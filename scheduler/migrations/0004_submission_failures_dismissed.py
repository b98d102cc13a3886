from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0003_count_removed_controllers")]

    operations = [
        migrations.AddField(
            model_name="submission",
            name="failures_dismissed",
            field=models.PositiveIntegerField(
                db_default=0, default=0, help_text="How many of the failed no longer need attention."
            ),
        ),
    ]
