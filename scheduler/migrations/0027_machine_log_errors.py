from django.db import migrations

from scheduler.migrations._operations import RenameColumn


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0026_plain_help_texts")]

    operations = [RenameColumn("machine", "log_troubles", "log_errors")]
