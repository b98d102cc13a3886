import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0004_submission_failures_dismissed")]

    operations = [
        migrations.AddField(
            model_name="token",
            name="parent",
            field=models.ForeignKey(
                blank=True,
                editable=False,
                help_text="The token that this one was made with.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="children",
                to="scheduler.token",
            ),
        ),
    ]
