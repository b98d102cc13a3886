from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler', '0006_unchecked_event_keys'),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name='run',
            name='one_open_run_a_seat',
        ),
        migrations.AddField(
            model_name='run',
            name='place',
            field=models.PositiveIntegerField(default=0, help_text="In the seat's line. 0 once it has the seat."),
        ),
        migrations.AddField(
            model_name='shape',
            name='no_lines_until',
            field=models.FloatField(default=0, help_text='Till then, none of its jobs is put in line.'),
        ),
        migrations.AlterField(
            model_name='run',
            name='order',
            field=models.CharField(choices=[('run', 'Run'), ('suspend', 'Suspend'), ('stop', 'Stop'), ('kill', 'Kill'), ('recall', 'Recall')], default='run', max_length=8),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('ended_at', None)), fields=('machine', 'seat', 'place'), name='one_run_a_place'),
        ),
    ]
