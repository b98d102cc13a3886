"""Reads and listings are no longer agent requests. Whoever waited for one went with the old server."""

from typing import Any

from django.db import migrations


def forget_unanswered_reads(apps: Any, schema_editor: Any) -> None:
    """Those with an answer are sent to no agent, and expire with their files."""
    kinds = ("ReadFile", "ReadRun", "ListFiles", "ListChanged", "FindFiles")
    unanswered = apps.get_model("scheduler", "AgentRequest").objects.filter(answer__isnull=True)
    for key, request in list(unanswered.filter(expires_at__isnull=False).values_list("id", "request")):
        if request["type"] in kinds:
            unanswered.filter(id=key).delete()


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0041_apps")]
    operations = [migrations.RunPython(forget_unanswered_reads, migrations.RunPython.noop)]
