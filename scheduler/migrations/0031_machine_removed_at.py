from django.db import migrations, models

from scheduler.migrations._operations import AddColumn


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0030_run_landed")]

    operations = [AddColumn("machine", "removed_at", models.FloatField(editable=False, null=True))]
