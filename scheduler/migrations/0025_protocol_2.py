from django.db import migrations, models

from scheduler.migrations._operations import AddColumn, DropColumn


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0024_plain_names")]

    operations = [
        AddColumn("machine", "join_error", models.TextField(db_default="", default="", editable=False)),
        DropColumn("run", "lease_confirmed"),
    ]
