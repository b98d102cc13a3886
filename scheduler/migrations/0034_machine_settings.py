from django.db import migrations, models

from scheduler.migrations._operations import AddColumn


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0033_template_files")]

    operations = [AddColumn("machine", "settings", models.JSONField(null=True, editable=False))]
