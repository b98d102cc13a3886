from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0010_submit_folder_and_deleted_files")]

    operations = [
        # The default lets this be reversed on a table that has rows
        migrations.AlterField("shape", "significant", models.CharField(default="", max_length=64)),
        migrations.RemoveField("shape", "significant"),
    ]
