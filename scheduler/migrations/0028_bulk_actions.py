from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0027_machine_log_errors"),
    ]

    operations = [
        migrations.CreateModel(
            name="BulkAction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64, unique=True)),
                (
                    "last_job_key",
                    models.BigIntegerField(help_text="This job and all newer ones have been dealt with."),
                ),
                ("matched", models.BigIntegerField()),
                ("changed", models.BigIntegerField()),
                (
                    "skipped",
                    models.JSONField(help_text="How many jobs were left unchanged, by the reason why."),
                ),
                ("updated_at", models.FloatField()),
            ],
        ),
    ]
