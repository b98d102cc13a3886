from django.db import migrations, models

from scheduler.migrations._operations import RenameColumn


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0023_correct_lost_jobs_and_seal_keys")]

    operations = [
        # Tables, indexes and constraints keep their names, so nothing is copied or rebuilt
        migrations.AlterModelTable("shape", "scheduler_shape"),
        migrations.AlterModelTable("errand", "scheduler_errand"),
        migrations.AlterModelTable("notice", "scheduler_notice"),
        migrations.RenameModel("Shape", "AutoCluster"),
        migrations.RenameModel("Errand", "AgentRequest"),
        migrations.RenameModel("Notice", "Notification"),
        RenameColumn("autocluster", "no_lines_until", "no_prefetch_until"),
        RenameColumn("dag", "closing_errands", "closing_requests"),
        RenameColumn("job", "shape", "auto_cluster"),
        RenameColumn("launch", "errand_id", "agent_request_id"),
        RenameColumn("node", "errand", "agent_request"),
        RenameColumn("reservation", "shape", "auto_cluster"),
        RenameColumn("run", "place", "position"),
        RenameColumn("run", "seat", "slot_index"),
        RenameColumn("run", "shape", "auto_cluster"),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveConstraint(
                    model_name="job",
                    name="job_has_a_shape_only_while_waiting",
                ),
                migrations.RemoveConstraint(
                    model_name="run",
                    name="one_run_a_place",
                ),
                migrations.RemoveIndex(
                    model_name="job",
                    name="job_waiting",
                ),
                migrations.RemoveIndex(
                    model_name="job",
                    name="job_unshaped",
                ),
                migrations.RemoveIndex(
                    model_name="node",
                    name="node_on_errand",
                ),
                migrations.AlterField(
                    model_name="autocluster",
                    name="no_prefetch_until",
                    field=models.FloatField(
                        default=0, help_text="Till then, none of its jobs is prefetched."
                    ),
                ),
                migrations.AlterField(
                    model_name="launch",
                    name="agent_request_id",
                    field=models.BigIntegerField(
                        blank=True, help_text="The request that moves its files.", null=True
                    ),
                ),
                migrations.AlterField(
                    model_name="run",
                    name="position",
                    field=models.PositiveIntegerField(
                        default=0,
                        help_text="Among the runs prefetched for its slot, from 1. 0 once it has the slot.",
                    ),
                ),
                migrations.AddIndex(
                    model_name="job",
                    index=models.Index(
                        condition=models.Q(("auto_cluster__isnull", False)),
                        fields=["auto_cluster", "-priority", "id", "cluster"],
                        name="job_waiting",
                    ),
                ),
                migrations.AddIndex(
                    model_name="job",
                    index=models.Index(
                        condition=models.Q(
                            ("auto_cluster", None), ("in_queue", True), ("run", None), ("state", 1)
                        ),
                        fields=["due_at", "id"],
                        name="job_unshaped",
                    ),
                ),
                migrations.AddIndex(
                    model_name="node",
                    index=models.Index(
                        condition=models.Q(("agent_request__isnull", False)),
                        fields=["dag", "agent_request"],
                        name="node_on_errand",
                    ),
                ),
                migrations.AddConstraint(
                    model_name="job",
                    constraint=models.CheckConstraint(
                        condition=models.Q(
                            ("auto_cluster", None),
                            models.Q(("in_queue", True), ("run", None), ("state", 1)),
                            _connector="OR",
                        ),
                        name="job_has_a_shape_only_while_waiting",
                    ),
                ),
                migrations.AddConstraint(
                    model_name="run",
                    constraint=models.UniqueConstraint(
                        condition=models.Q(("ended_at", None)),
                        fields=("machine", "slot_index", "position"),
                        name="one_run_a_place",
                    ),
                ),
            ]
        ),
    ]
