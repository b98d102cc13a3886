import django.db.models.deletion
from django.db import migrations, models

from scheduler.migrations._operations import AddColumn


def link_reruns(apps, schema_editor):
    """Copy the links that submit events hold, but for those whose submit file lists no earlier job."""
    Event = apps.get_model("scheduler", "Event")
    Submission = apps.get_model("scheduler", "Submission")
    events = Event.objects.filter(job=None, data__has_key="rerun_of")
    rows = events.values_list("data", "cluster__submission", "cluster__size", "cluster__source")
    for data, key, size, source in list(rows):
        is_rerun = not source or "# Was job " in source  # a file may have been erased with its environment
        if is_rerun and Submission.objects.filter(id=data["rerun_of"]).exists():
            Submission.objects.filter(id=key).update(rerun_of=data["rerun_of"], failures_rerun=size)


def link_dags(apps, schema_editor):
    """Link each DAG from an access point to the failed run of its files that it went on from, or repeated."""
    Dag = apps.get_model("scheduler", "Dag")
    Submission = apps.get_model("scheduler", "Submission")
    runs = Dag.objects.filter(parent=None, access_point__isnull=False, submission__isnull=False)
    latest = {}
    for dag in list(runs.defer("environment").order_by("id")):
        files = (dag.owner_id, dag.access_point_id, dag.directory, *dag.files)
        earlier = latest.get(files)
        latest[files] = dag
        if not (earlier and earlier.exit_code and earlier.submission_id < dag.submission_id):
            continue
        if dag.resumed_from == earlier.next_rescue or dag.size == earlier.size:
            Submission.objects.filter(id=dag.submission_id).update(rerun_of=earlier.submission_id)


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0031_machine_removed_at")]

    operations = [
        AddColumn(
            model_name="submission",
            name="rerun_of",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                help_text="The submission whose failed jobs, or whose failed DAG, it runs again.",
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="reruns",
                to="scheduler.submission",
            ),
        ),
        AddColumn(
            model_name="submission",
            name="failures_rerun",
            field=models.PositiveIntegerField(
                db_default=0, default=0, help_text="How many of that submission's failed it runs again."
            ),
        ),
        migrations.AddIndex(
            model_name="submission",
            index=models.Index(
                condition=models.Q(("rerun_of__isnull", False)),
                fields=["rerun_of", "id"],
                name="submission_rerun",
            ),
        ),
        migrations.RunPython(link_reruns, migrations.RunPython.noop),
        migrations.RunPython(link_dags, migrations.RunPython.noop),
    ]
