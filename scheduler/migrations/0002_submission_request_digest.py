from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="submission",
            name="request_digest",
            field=models.CharField(blank=True, help_text="Of what came with that key.", max_length=64),
        ),
    ]
