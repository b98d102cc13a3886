"""Sends a parsed description to the pool, with its input files where the pool cannot reach them."""

from __future__ import annotations

from typing import Any

from console.cli.client import Client, access_point
from scheduler.errors import CarawayError
from scheduler.language.submit import Description, local_inputs


def send(
    client: Client, description: Description, *, spool: bool = False, name: str = "", source: str = ""
) -> dict[str, Any]:
    """Queue the jobs and return the receipt. `source` is the text as written, for the submission's page."""
    here = access_point() if description.directory else None
    request = {"resolved": description.to_json(), "access_point": here, "spool": spool}
    receipt: dict[str, Any] = client.post("/submissions", request | {"name": name, "source": source})
    if receipt.get("spool", spool):  # the pool chooses it too, for a machine that is no access point
        _upload(client, description, receipt["cluster"])
    return receipt


def _upload(client: Client, description: Description, cluster: int) -> None:
    """Jobs whose inputs never arrive would stay held for ever, so a failure removes them."""
    from console.cli.spool import upload_inputs

    try:
        upload_inputs(client, cluster, local_inputs(description, cluster))
    except (CarawayError, OSError, KeyboardInterrupt) as error:
        reason = f"Its input files were not spooled: {str(error) or 'condor_submit was interrupted'}"
        client.post("/jobs/actions/remove", {"ids": [str(cluster)], "reason": reason})
        raise
