from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler', '0007_lines'),
    ]

    operations = [
        migrations.AddField(
            model_name='dag',
            name='dismissed',
            field=models.BooleanField(db_default=False, default=False, help_text='Its failure has been seen.'),
        ),
        migrations.AddIndex(
            model_name='dag',
            index=models.Index(condition=models.Q(('exit_code__gt', 0)), fields=['ended_at'], name='dag_failed'),
        ),
    ]
