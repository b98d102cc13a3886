"""Rewords help texts. It changes no table."""

import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0025_protocol_2"),
    ]

    operations = [
        migrations.AlterField(
            model_name="agentrequest",
            name="expires_at",
            field=models.FloatField(
                blank=True, help_text="After this, nobody waits for the answer.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="agentrequest",
            name="run",
            field=models.ForeignKey(
                blank=True,
                help_text="The run whose files it moves.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="scheduler.run",
            ),
        ),
        migrations.AlterField(
            model_name="agentrequest",
            name="wakes",
            field=models.TextField(blank=True, help_text="The task to wake when the answer arrives."),
        ),
        migrations.AlterField(
            model_name="autocluster",
            name="group",
            field=models.TextField(
                blank=True, help_text="The group as its jobs spell it, configured or not."
            ),
        ),
        migrations.AlterField(
            model_name="autocluster",
            name="handover_terms",
            field=models.JSONField(
                blank=True,
                default=dict,
                help_text="A Permit: which slots may be handed over, and to which jobs.",
            ),
        ),
        migrations.AlterField(
            model_name="autocluster",
            name="handover_until",
            field=models.FloatField(
                default=0, help_text="Until then, a run that ends may hand its slot to the next job."
            ),
        ),
        migrations.AlterField(
            model_name="autocluster",
            name="user",
            field=models.TextField(help_text="The user that its jobs ask to charge."),
        ),
        migrations.AlterField(
            model_name="clockstep",
            name="at",
            field=models.FloatField(help_text="When it happened, by the clock after the jump."),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="let_in",
            field=models.PositiveIntegerField(
                default=0, help_text="If throttled: the ProcId of the next job to enter the queue."
            ),
        ),
        migrations.AlterField(
            model_name="dag",
            name="dismissed",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="A user has dismissed its failure from the overview.",
            ),
        ),
        migrations.AlterField(
            model_name="dag",
            name="due_at",
            field=models.FloatField(
                blank=True,
                help_text="The engine makes a pass over it at this time, even if no job has changed.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="dag",
            name="jobs",
            field=models.JSONField(
                default=dict, help_text="Job counts, summed over every attempt of every node."
            ),
        ),
        migrations.AlterField(
            model_name="dag",
            name="postponed_until",
            field=models.FloatField(
                default=0, help_text="After an error, the engine skips it until this time."
            ),
        ),
        migrations.AlterField(
            model_name="dag",
            name="resumed_from",
            field=models.PositiveSmallIntegerField(
                default=0, help_text="The number of the rescue file that it started from, or 0."
            ),
        ),
        migrations.AlterField(
            model_name="dag",
            name="size",
            field=models.PositiveIntegerField(help_text="The number of its nodes, not counting joins."),
        ),
        migrations.AlterField(
            model_name="dag",
            name="throttles",
            field=models.JSONField(
                default=dict, help_text="For each category: its limit, and its ready and queued nodes."
            ),
        ),
        migrations.AlterField(
            model_name="dag",
            name="warnings",
            field=models.JSONField(
                blank=True, db_default=[], default=list, help_text="Warnings about its nodes' submit files."
            ),
        ),
        migrations.AlterField(
            model_name="event",
            name="state",
            field=models.PositiveSmallIntegerField(
                choices=[
                    (1, "Idle"),
                    (2, "Running"),
                    (3, "Removed"),
                    (4, "Completed"),
                    (5, "Held"),
                    (7, "Suspended"),
                    (10, "Unknown"),
                ],
                help_text="The job's state after the event.",
            ),
        ),
        migrations.AlterField(
            model_name="histogram",
            name="counted_through",
            field=models.BigIntegerField(
                default=0, help_text="For one that is computed from rows: the last id counted."
            ),
        ),
        migrations.AlterField(
            model_name="hostclock",
            name="first_offset",
            field=models.FloatField(help_text="That offset as it would have been before any ClockStep."),
        ),
        migrations.AlterField(
            model_name="hostclock",
            name="offset",
            field=models.FloatField(help_text="Its wall-clock time minus its steady time, as last seen."),
        ),
        migrations.AlterField(
            model_name="inlinedescription",
            name="id",
            field=models.BigIntegerField(
                help_text="Made from its number by Dag.node_key.", primary_key=True, serialize=False
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="cpus",
            field=models.PositiveIntegerField(
                blank=True, help_text="The CPUs given to its latest run.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="has_policy",
            field=models.BooleanField(default=False, help_text="The policy sweep must evaluate it."),
        ),
        migrations.AlterField(
            model_name="job",
            name="looping",
            field=models.BooleanField(
                db_default=False, default=False, help_text="Its rules keep holding and releasing it."
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="mirror_digest",
            field=models.BigIntegerField(
                blank=True, help_text="A hash of the ad that its schedd last sent.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="user_cpu",
            field=models.FloatField(db_default=0, default=0, help_text="CPU seconds of its latest run."),
        ),
        migrations.AlterField(
            model_name="job",
            name="wall_seconds",
            field=models.FloatField(db_default=0, default=0, help_text="Summed over all of its ended runs."),
        ),
        migrations.AlterField(
            model_name="launch",
            name="closing",
            field=models.BooleanField(
                default=False, help_text="Its job no longer needs it, so it is being cleaned up."
            ),
        ),
        migrations.AlterField(
            model_name="launch",
            name="failures",
            field=models.PositiveIntegerField(default=0, help_text="Consecutive failed calls."),
        ),
        migrations.AlterField(
            model_name="launch",
            name="job_state",
            field=models.PositiveSmallIntegerField(
                help_text="Its job's state at the last poll. A change makes a poll due."
            ),
        ),
        migrations.AlterField(
            model_name="launch",
            name="missing_since",
            field=models.FloatField(
                blank=True, help_text="Since when its resource has not listed it.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="launch",
            name="token",
            field=models.CharField(
                help_text="Sent with the job, so that it can be found again after a crash.",
                max_length=64,
                unique=True,
            ),
        ),
        migrations.AlterField(
            model_name="launch",
            name="tried_at",
            field=models.FloatField(
                blank=True, help_text="When the last call that may have created it was made.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="launch",
            name="trouble",
            field=models.TextField(blank=True, help_text="The error of the latest failed call."),
        ),
        migrations.AlterField(
            model_name="launch",
            name="unreachable_since",
            field=models.FloatField(
                blank=True, help_text="Since when its resource has failed or refused calls.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="node",
            name="category",
            field=models.TextField(blank=True, help_text="Blank unless the category has a MAXJOBS limit."),
        ),
        migrations.AlterField(
            model_name="node",
            name="children",
            field=models.JSONField(help_text="The numbers of its children."),
        ),
        migrations.AlterField(
            model_name="node",
            name="outcome",
            field=models.JSONField(
                blank=True, help_text="Exit codes of the latest attempt's scripts and job.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="node",
            name="parent_names",
            field=models.TextField(
                blank=True, help_text="Its parents' names, or blank if they are very many."
            ),
        ),
        migrations.AlterField(
            model_name="node",
            name="stale",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="A job that it waits for has changed since the tally was counted.",
            ),
        ),
        migrations.AlterField(
            model_name="node",
            name="tally",
            field=models.JSONField(blank=True, help_text="Counts of the latest attempt's jobs.", null=True),
        ),
        migrations.AlterField(
            model_name="notification",
            name="delivered_to",
            field=models.JSONField(
                blank=True, default=list, help_text="The recipients that the mail server accepted."
            ),
        ),
        migrations.AlterField(
            model_name="notification",
            name="error",
            field=models.TextField(blank=True, help_text="The error of the latest try."),
        ),
        migrations.AlterField(
            model_name="notification",
            name="key",
            field=models.UUIDField(
                default=uuid.uuid4, help_text="The same in every try, so that a receiver can drop repeats."
            ),
        ),
        migrations.AlterField(
            model_name="poolstate",
            name="identity",
            field=models.CharField(
                blank=True,
                help_text="The pool's id, which its spool, agents and launches also hold.",
                max_length=32,
            ),
        ),
        migrations.AlterField(
            model_name="poolstate",
            name="last_pruned_event",
            field=models.BigIntegerField(
                default=0, help_text="The highest id of an event that has been pruned."
            ),
        ),
        migrations.AlterField(
            model_name="remotecluster",
            name="batch",
            field=models.CharField(
                db_index=True, help_text="Shared by the clusters of one submission.", max_length=64
            ),
        ),
        migrations.AlterField(
            model_name="remoteslot",
            name="ad",
            field=models.JSONField(
                help_text="Its ad when wholly free, with only the attributes that matching reads."
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="checked_at",
            field=models.FloatField(
                blank=True,
                help_text="Policy has waited since then for the agent to confirm that it is still running.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="doubted",
            field=models.BooleanField(
                default=False,
                help_text="It failed, and it is not yet known if the job or the machine is to blame.",
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="excused",
            field=models.BooleanField(
                default=False, help_text="Its failure does not count against its job, which was requeued."
            ),
        ),
        migrations.AlterField(
            model_name="slot",
            name="ad",
            field=models.JSONField(help_text="Its ad when wholly free."),
        ),
        migrations.AlterField(
            model_name="submission",
            name="controllers",
            field=models.PositiveIntegerField(
                default=0, help_text="Its unfinished DAG controllers, which the totals omit."
            ),
        ),
        migrations.AlterField(
            model_name="submission",
            name="files_deleted",
            field=models.BooleanField(
                db_default=False, default=False, help_text="Its spooled files were deleted on request."
            ),
        ),
        migrations.AlterField(
            model_name="submission",
            name="request_digest",
            field=models.CharField(
                blank=True, help_text="A hash of the request that had that key.", max_length=64
            ),
        ),
        migrations.AlterField(
            model_name="submission",
            name="unknown",
            field=models.PositiveIntegerField(
                db_default=0, default=0, help_text="Mirrored jobs whose ending is not known."
            ),
        ),
        migrations.AlterField(
            model_name="submitter",
            name="weighted_seconds",
            field=models.FloatField(default=0, help_text="Its total usage, in seconds of slot weight."),
        ),
        migrations.AlterField(
            model_name="usageperiod",
            name="real_priority",
            field=models.FloatField(
                blank=True, help_text="The submitter's real priority at that moment.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="watch",
            name="alerted",
            field=models.BooleanField(
                default=False, help_text="Its one notification of needing attention has been created."
            ),
        ),
        migrations.AlterField(
            model_name="watch",
            name="mail_success",
            field=models.BooleanField(
                default=False, help_text="If false, only holds and failures are mailed."
            ),
        ),
        migrations.AlterField(
            model_name="watch",
            name="not_before",
            field=models.FloatField(
                default=0, help_text="When to check again whether a hold or a failure has lasted."
            ),
        ),
    ]
