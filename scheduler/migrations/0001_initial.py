import django.contrib.auth.models
import django.contrib.auth.validators
import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import time
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('auth', '0012_alter_user_first_name_max_length'),
    ]

    operations = [
        migrations.CreateModel(
            name='Machine',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200, unique=True, validators=[django.core.validators.RegexValidator('^\\w[\\w.-]*\\Z')])),
                ('file_system_domain', models.CharField(blank=True, help_text='Machines that share one use files directly. With none, its name.', max_length=200)),
                ('is_access_point', models.BooleanField(default=False, help_text='Its agent reads and writes files for jobs submitted there.', verbose_name='access point')),
                ('mode', models.CharField(choices=[('on', 'On'), ('draining', 'Draining'), ('off', 'Off')], default='on', max_length=10)),
                ('instance', models.TextField(blank=True, editable=False)),
                ('version', models.TextField(blank=True, editable=False)),
                ('hardware', models.JSONField(editable=False, null=True)),
                ('accounts', models.JSONField(editable=False, null=True)),
                ('connection', models.CharField(blank=True, editable=False, max_length=32)),
                ('last_contact', models.FloatField(editable=False, null=True)),
                ('lease_ends_at', models.FloatField(editable=False, null=True)),
                ('lost', models.BooleanField(default=False, editable=False)),
                ('load', models.FloatField(default=0, editable=False)),
                ('logged_through', models.BigIntegerField(default=0, editable=False)),
            ],
        ),
        migrations.CreateModel(
            name='Setting',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200, unique=True)),
                ('value', models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name='User',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('password', models.CharField(max_length=128, verbose_name='password')),
                ('last_login', models.DateTimeField(blank=True, null=True, verbose_name='last login')),
                ('is_superuser', models.BooleanField(default=False, help_text='Designates that this user has all permissions without explicitly assigning them.', verbose_name='superuser status')),
                ('username', models.CharField(error_messages={'unique': 'A user with that username already exists.'}, help_text='Required. 150 characters or fewer. Letters, digits and @/./+/-/_ only.', max_length=150, unique=True, validators=[django.contrib.auth.validators.UnicodeUsernameValidator()], verbose_name='username')),
                ('first_name', models.CharField(blank=True, max_length=150, verbose_name='first name')),
                ('last_name', models.CharField(blank=True, max_length=150, verbose_name='last name')),
                ('email', models.EmailField(blank=True, max_length=254, verbose_name='email address')),
                ('is_staff', models.BooleanField(default=False, help_text='Designates whether the user can log into this admin site.', verbose_name='staff status')),
                ('is_active', models.BooleanField(default=True, help_text='Designates whether this user should be treated as active. Unselect this instead of deleting accounts.', verbose_name='active')),
                ('date_joined', models.DateTimeField(default=django.utils.timezone.now, verbose_name='date joined')),
                ('is_operator', models.BooleanField(default=False, help_text='Controls all jobs and machines.', verbose_name='operator')),
                ('unix_account', models.CharField(blank=True, help_text="The account that this user's jobs run as. With none, they run under a uid kept for the slot.", max_length=64, validators=[django.core.validators.RegexValidator('^\\w[\\w.@-]*\\Z')])),
                ('may_charge_others', models.BooleanField(default=False, help_text='May charge usage to another name, with accounting_group_user.')),
                ('time_zone', models.CharField(blank=True, help_text="With none, the pool's.", max_length=64)),
                ('groups', models.ManyToManyField(blank=True, help_text='The groups this user belongs to. A user will get all permissions granted to each of their groups.', related_name='user_set', related_query_name='user', to='auth.group', verbose_name='groups')),
                ('user_permissions', models.ManyToManyField(blank=True, help_text='Specific permissions for this user.', related_name='user_set', related_query_name='user', to='auth.permission', verbose_name='user permissions')),
            ],
            options={
                'verbose_name': 'user',
                'verbose_name_plural': 'users',
                'abstract': False,
            },
            managers=[
                ('objects', django.contrib.auth.models.UserManager()),
            ],
        ),
        migrations.CreateModel(
            name='AccountingGroup',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200, unique=True)),
                ('parent', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='children', to='scheduler.accountinggroup')),
            ],
        ),
        migrations.CreateModel(
            name='Cluster',
            fields=[
                ('id', models.BigIntegerField(primary_key=True, serialize=False)),
                ('universe', models.PositiveSmallIntegerField(choices=[(5, 'Vanilla'), (7, 'Scheduler'), (12, 'Local')], default=5)),
                ('ad', models.JSONField()),
                ('source', models.TextField(blank=True, help_text='The submit file, where it was sent as text.')),
                ('size', models.PositiveIntegerField()),
                ('logged', models.BooleanField(default=False, help_text='Its access point writes a user log for it.')),
                ('throttled', models.BooleanField(default=False, help_text='Some of its jobs have yet to enter the queue.')),
                ('published', models.BooleanField(default=False)),
                ('created_at', models.FloatField()),
                ('owner', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('access_point', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='scheduler.machine')),
            ],
        ),
        migrations.CreateModel(
            name='Job',
            fields=[
                ('id', models.BigIntegerField(primary_key=True, serialize=False)),
                ('attributes', models.JSONField(blank=True, default=dict, help_text="Those that differ from the cluster's.")),
                ('version', models.PositiveIntegerField(db_default=0, default=0, help_text='Grows with every change.')),
                ('state', models.PositiveSmallIntegerField(choices=[(1, 'Idle'), (2, 'Running'), (3, 'Removed'), (4, 'Completed'), (5, 'Held'), (7, 'Suspended')])),
                ('last_state', models.PositiveSmallIntegerField(blank=True, choices=[(1, 'Idle'), (2, 'Running'), (3, 'Removed'), (4, 'Completed'), (5, 'Held'), (7, 'Suspended')], null=True)),
                ('in_queue', models.BooleanField(default=True)),
                ('priority', models.IntegerField(default=0)),
                ('host', models.TextField(blank=True, db_default='', help_text='The slot of its latest run.')),
                ('due_at', models.FloatField(db_default=0, default=0, help_text='It gets no slot before this.')),
                ('has_policy', models.BooleanField(default=False, help_text='The policy sweep must look at it.')),
                ('queued_at', models.FloatField()),
                ('entered_state_at', models.FloatField()),
                ('first_started_at', models.FloatField(blank=True, null=True)),
                ('started_at', models.FloatField(blank=True, null=True)),
                ('completed_at', models.FloatField(blank=True, null=True)),
                ('left_at', models.FloatField(blank=True, null=True)),
                ('hold_reason', models.TextField(blank=True, db_default='')),
                ('hold_code', models.IntegerField(blank=True, null=True)),
                ('hold_subcode', models.IntegerField(blank=True, null=True)),
                ('last_hold_reason', models.TextField(blank=True, db_default='')),
                ('last_hold_code', models.IntegerField(blank=True, null=True)),
                ('last_hold_subcode', models.IntegerField(blank=True, null=True)),
                ('release_reason', models.TextField(blank=True, db_default='')),
                ('last_release_reason', models.TextField(blank=True, db_default='')),
                ('remove_reason', models.TextField(blank=True, db_default='')),
                ('matches', models.PositiveIntegerField(db_default=0, default=0)),
                ('starts', models.PositiveIntegerField(db_default=0, default=0)),
                ('completions', models.PositiveIntegerField(db_default=0, default=0)),
                ('holds', models.PositiveIntegerField(db_default=0, default=0)),
                ('system_holds', models.PositiveIntegerField(db_default=0, default=0)),
                ('suspensions', models.PositiveIntegerField(db_default=0, default=0)),
                ('exit_code', models.IntegerField(blank=True, null=True)),
                ('exit_signal', models.IntegerField(blank=True, null=True)),
                ('failed', models.BooleanField(db_default=False, default=False, help_text='Completed without success.')),
                ('wall_seconds', models.FloatField(db_default=0, default=0, help_text='Of all its ended runs.')),
                ('suspended_seconds', models.FloatField(db_default=0, default=0)),
                ('user_cpu', models.FloatField(db_default=0, default=0, help_text='Of its latest run.')),
                ('system_cpu', models.FloatField(db_default=0, default=0)),
                ('peak_memory_kb', models.BigIntegerField(blank=True, null=True)),
                ('cluster', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='scheduler.cluster')),
                ('owner', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='jobs', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='PoolState',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('last_cluster', models.PositiveBigIntegerField(default=0)),
                ('listening_at', models.FloatField(default=0, help_text='When a server was last able to hear agents.')),
            ],
            options={
                'constraints': [models.CheckConstraint(condition=models.Q(('id', 1)), name='one_pool_state')],
            },
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('seat', models.PositiveIntegerField(help_text='From 1. No two open runs of a machine share one.')),
                ('host', models.TextField(help_text="The slot's name: slot1_3@node7.")),
                ('order', models.CharField(choices=[('run', 'Run'), ('suspend', 'Suspend'), ('stop', 'Stop'), ('kill', 'Kill')], default='run', max_length=8)),
                ('cpus', models.PositiveIntegerField(default=0)),
                ('memory_mb', models.PositiveBigIntegerField(default=0)),
                ('disk_kb', models.PositiveBigIntegerField(default=0)),
                ('resources', models.JSONField(blank=True, default=dict, help_text='Amount of each custom resource.')),
                ('devices', models.JSONField(blank=True, default=dict, help_text='Ids taken of each named resource.')),
                ('limits', models.JSONField(blank=True, default=dict, help_text='Amount of each concurrency limit.')),
                ('submitter', models.TextField()),
                ('group', models.TextField(blank=True)),
                ('weight', models.FloatField(default=0)),
                ('machine_rank', models.FloatField(default=0)),
                ('created_at', models.FloatField()),
                ('started_at', models.FloatField(blank=True, null=True)),
                ('ended_at', models.FloatField(blank=True, null=True)),
                ('ending', models.CharField(blank=True, choices=[('exited', 'exited'), ('stopped', 'stopped'), ('failed', 'failed'), ('lost', 'lost')], max_length=8)),
                ('exit_code', models.IntegerField(blank=True, null=True)),
                ('exit_signal', models.IntegerField(blank=True, null=True)),
                ('user_cpu', models.FloatField(default=0)),
                ('system_cpu', models.FloatField(default=0)),
                ('peak_memory_kb', models.BigIntegerField(default=0)),
                ('job', models.ForeignKey(on_delete=django.db.models.deletion.DO_NOTHING, related_name='runs', to='scheduler.job')),
                ('machine', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='runs', to='scheduler.machine')),
            ],
        ),
        migrations.AddField(
            model_name='job',
            name='run',
            field=models.ForeignKey(blank=True, db_index=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='scheduler.run'),
        ),
        migrations.CreateModel(
            name='Shape',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=64, unique=True)),
                ('significant', models.CharField(help_text='Digest of the names that machines refer to.', max_length=64)),
                ('submitter', models.TextField(help_text='Who is charged: [group.]user.')),
                ('ad', models.JSONField(help_text='Keyed by lower-case name.')),
                ('handover_until', models.FloatField(default=0, help_text='Till then, its runs may hand their slots on.')),
                ('local_to', models.ForeignKey(blank=True, help_text='Local universe only.', null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='scheduler.machine')),
                ('owner', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.AddField(
            model_name='run',
            name='shape',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='runs', to='scheduler.shape'),
        ),
        migrations.AddField(
            model_name='job',
            name='shape',
            field=models.ForeignKey(blank=True, db_index=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='jobs', to='scheduler.shape'),
        ),
        migrations.CreateModel(
            name='Slot',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.PositiveIntegerField()),
                ('partitionable', models.BooleanField()),
                ('cpus', models.PositiveIntegerField()),
                ('memory_mb', models.PositiveBigIntegerField()),
                ('disk_kb', models.PositiveBigIntegerField()),
                ('resources', models.JSONField(blank=True, default=dict, help_text='Amount of each custom resource.')),
                ('devices', models.JSONField(blank=True, default=dict, help_text='Ids of each named resource.')),
                ('ad', models.JSONField(help_text='As when wholly free.')),
                ('retired', models.BooleanField(default=False)),
                ('machine', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='slots', to='scheduler.machine')),
            ],
        ),
        migrations.AddField(
            model_name='run',
            name='slot',
            field=models.ForeignKey(blank=True, db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='runs', to='scheduler.slot'),
        ),
        migrations.CreateModel(
            name='Submission',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200)),
                ('first_cluster', models.PositiveBigIntegerField()),
                ('published', models.BooleanField(default=False)),
                ('idempotency_key', models.CharField(blank=True, max_length=200)),
                ('created_at', models.FloatField()),
                ('finished_at', models.FloatField(blank=True, null=True)),
                ('idle', models.PositiveIntegerField(default=0)),
                ('running', models.PositiveIntegerField(default=0)),
                ('suspended', models.PositiveIntegerField(default=0)),
                ('held', models.PositiveIntegerField(default=0)),
                ('completed', models.PositiveIntegerField(default=0)),
                ('removed', models.PositiveIntegerField(default=0)),
                ('failed', models.PositiveIntegerField(default=0, help_text='Those of the completed that did not succeed.')),
                ('controllers', models.PositiveIntegerField(default=0, help_text='Unfinished jobs that the totals omit.')),
                ('owner', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='submissions', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.AddField(
            model_name='job',
            name='submission',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='jobs', to='scheduler.submission'),
        ),
        migrations.AddField(
            model_name='cluster',
            name='submission',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='clusters', to='scheduler.submission'),
        ),
        migrations.CreateModel(
            name='Token',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100)),
                ('digest', models.CharField(editable=False, max_length=64, unique=True)),
                ('read_only', models.BooleanField(default=False)),
                ('created_at', models.FloatField(default=time.time)),
                ('expires_at', models.FloatField(blank=True, null=True)),
                ('revoked_at', models.FloatField(blank=True, null=True)),
                ('machine', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='tokens', to='scheduler.machine')),
                ('user', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='tokens', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='Event',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.FloatField()),
                ('kind', models.CharField(choices=[('submitted', 'Submitted'), ('matched', 'Matched'), ('started', 'Started'), ('completed', 'Completed'), ('retried', 'Retried'), ('evicted', 'Evicted'), ('held', 'Held'), ('released', 'Released'), ('removed', 'Removed'), ('suspended', 'Suspended'), ('continued', 'Continued'), ('edited', 'Edited'), ('dismissed', 'Dismissed')], max_length=12)),
                ('state', models.PositiveSmallIntegerField(choices=[(1, 'Idle'), (2, 'Running'), (3, 'Removed'), (4, 'Completed'), (5, 'Held'), (7, 'Suspended')], help_text="The job's, afterwards.")),
                ('actor', models.TextField(help_text="A user's name, a machine's, or a part of Caraway such as 'policy'.")),
                ('reason', models.TextField(blank=True)),
                ('data', models.JSONField(blank=True, default=dict, help_text='Codes, usage, and what a policy saw.')),
                ('cluster', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='events', to='scheduler.cluster')),
                ('job', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='events', to='scheduler.job')),
                ('logged_by', models.ForeignKey(blank=True, db_index=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='scheduler.machine')),
            ],
            options={
                'indexes': [models.Index(condition=models.Q(('job', None)), fields=['cluster'], name='event_of_cluster'), models.Index(condition=models.Q(('logged_by__isnull', False)), fields=['logged_by', 'id'], name='event_to_log')],
            },
        ),
        migrations.AddConstraint(
            model_name='slot',
            constraint=models.UniqueConstraint(condition=models.Q(('retired', False)), fields=('machine', 'number'), name='slot_number_is_used_once'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('ended_at__isnull', False)), fields=['ended_at'], name='run_by_end'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('ended_at', None)), fields=('job',), name='one_open_run_a_job'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('ended_at', None)), fields=('machine', 'seat'), name='one_open_run_a_seat'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('ended_at', None), ('ending', '')), models.Q(('ended_at__isnull', False), models.Q(('ending', ''), _negated=True)), _connector='OR'), name='run_that_ended_says_how'),
        ),
        migrations.AddIndex(
            model_name='submission',
            index=models.Index(condition=models.Q(('finished_at', None)), fields=['id'], name='submission_unfinished'),
        ),
        migrations.AddConstraint(
            model_name='submission',
            constraint=models.UniqueConstraint(condition=models.Q(('idempotency_key', ''), _negated=True), fields=('owner', 'idempotency_key'), name='submission_key_is_used_once'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['state', 'id'], name='job_by_state'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['owner', 'id'], name='job_by_owner'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['submission', 'id'], name='job_by_submission'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(condition=models.Q(('in_queue', True)), fields=['id', 'state', 'cluster'], name='job_queue'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(condition=models.Q(('left_at__isnull', False)), fields=['left_at', 'id'], name='job_history'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(condition=models.Q(('shape__isnull', False)), fields=['shape', '-priority', 'id', 'cluster'], name='job_waiting'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(condition=models.Q(('in_queue', True), ('run', None), ('shape', None), ('state', 1)), fields=['due_at', 'id'], name='job_unshaped'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(condition=models.Q(('has_policy', True), ('in_queue', True)), fields=['id'], name='job_with_policy'),
        ),
        migrations.AddConstraint(
            model_name='job',
            constraint=models.CheckConstraint(condition=models.Q(('state__in', [1, 2, 3, 4, 5, 7])), name='job_state_is_known'),
        ),
        migrations.AddConstraint(
            model_name='job',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('hold_code__isnull', False), ('state', 5)), models.Q(models.Q(('state', 5), _negated=True), ('hold_code', None)), _connector='OR'), name='job_has_a_hold_code_only_while_held'),
        ),
        migrations.AddConstraint(
            model_name='job',
            constraint=models.CheckConstraint(condition=models.Q(('shape', None), models.Q(('in_queue', True), ('run', None), ('state', 1)), _connector='OR'), name='job_has_a_shape_only_while_waiting'),
        ),
        migrations.AddConstraint(
            model_name='job',
            constraint=models.CheckConstraint(condition=models.Q(('left_at', None), models.Q(('in_queue', False), ('run', None), ('state__in', (3, 4))), _connector='OR'), name='job_in_history_is_over'),
        ),
        migrations.AddIndex(
            model_name='cluster',
            index=models.Index(condition=models.Q(('published', False)), fields=['id'], name='cluster_hidden'),
        ),
        migrations.AddIndex(
            model_name='cluster',
            index=models.Index(condition=models.Q(('throttled', True)), fields=['id'], name='cluster_throttled'),
        ),
        migrations.AddConstraint(
            model_name='token',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('machine__isnull', False), ('user', None)), models.Q(('machine', None), ('user__isnull', False)), _connector='OR'), name='token_is_of_a_user_or_a_machine'),
        ),
    ]
