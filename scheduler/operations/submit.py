"""Submitting a description that came over HTTP, and previewing one."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from caraway.errors import BadInput
from caraway.language.submit import Description, parse
from scheduler import waits
from scheduler.execution import user_logs
from scheduler.files import space
from scheduler.models import Machine, Submission, User
from scheduler.remote.grid import destinations
from scheduler.submit import clusters, previews, reruns, uploads
from scheduler.submit.clusters import Receipt


@dataclass(frozen=True)
class Request:
    """What to submit: the text of a submit file, or else what condor_submit `resolved` of one."""

    name: str = ""
    text: str | None = None
    upload_id: int | None = None
    resolved: dict[str, Any] | None = None
    source: str = ""
    """With `resolved`: the text as it was written."""
    access_point: str | None = None
    spool: bool = False
    pool: str = ""
    """An attached pool to send the jobs to, as POOL or POOL/SCHEDD."""
    idempotency_key: str = ""
    digest: str = ""
    """Of what the caller sent, which a repeat with the same key must match."""
    asked_by: User | None = None
    """Whom the events name, if that is not the jobs' owner."""
    reason: str = ""
    """For the submit event."""
    rerun_of: Submission | None = None
    """The submission whose failed jobs the description lists."""

    def description(self, uploaded: Collection[str]) -> Description:
        if (self.text is None) == (self.resolved is None):
            raise BadInput("Give the text of a submit file as `description`, or give `resolved`, not both.")
        if self.text is None:
            return Description.from_json(self.resolved)
        return parse(self.text, uploaded=uploaded)


def find_access_point(name: str | None) -> Machine | None:
    return Machine.objects.filter(name__iexact=name, is_access_point=True).first() if name else None


def preview(user: User, request: Request, check_machines: bool) -> waits.Steps[previews.Preview]:
    """What the request would queue, and how many machines could run it. Nothing is changed."""
    upload = None if request.upload_id is None else uploads.find(user, request.upload_id)
    uploaded = uploads.names(upload) if upload else {}
    description = uploads.informed_by(upload, request.description(uploaded))
    description = destinations.sent_to(description, request.pool)
    return previews.preview(user, description, uploaded, check_machines=check_machines)


def submit_jobs(user: User, request: Request) -> waits.Steps[Receipt]:
    """Queue every job of the request or none, and wait a little for its user log to be written.

    Jobs whose files are on a machine that is not an access point are held until their inputs are spooled.
    """
    upload = None if request.upload_id is None else uploads.find(user, request.upload_id)
    uploaded = uploads.names(upload) if upload else {}
    machine = None if request.spool else find_access_point(request.access_point)
    description = uploads.informed_by(upload, request.description(uploaded))
    description = destinations.sent_to(description, request.pool)
    source = request.text or request.source
    rerun = reruns.Rerun(request.rerun_of, source)
    receipt = clusters.submit(
        user,
        description,
        name=request.name,
        access_point=machine,
        spool=request.spool or (description.directory is not None and machine is None),
        uploaded=uploaded,
        on_publish=clusters.in_turn(uploads.attaching(upload) if upload else None, rerun.record),
        idempotency_key=request.idempotency_key,
        request_digest=request.digest,
        source=source,
        asked_by=request.asked_by,
        reason=request.reason,
    )
    receipt.warnings.extend(rerun.warnings)
    if machine is None:
        receipt.warnings.extend(space.warnings_for(user.id))
    is_logged = yield from user_logs.until_written(receipt.cluster)
    if not is_logged:
        receipt.warnings.append("The log is not written yet: the access point's agent is not answering.")
    return receipt
