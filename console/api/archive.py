"""All that a submission's jobs have left in the spool, as one zip file that is made while it is sent."""

import io
import os
import zipfile
from collections.abc import Iterator

from django.http import HttpResponseBase, StreamingHttpResponse
from ninja import Router

from console.api.auth import ApiRequest
from console.api.files import GIVES_BYTES, as_download
from console.api.wire import Key
from console.common.submissions import controlled_submission
from scheduler.errors import NotFound
from scheduler.files import output, spool
from scheduler.models import Job, Submission, User

router = Router(tags=["Files"])

JOBS_AT_ONCE = 200
PIECE = 1 << 20


class _Unsent(io.BytesIO):
    """It cannot tell its position, so zipfile never goes back over what has been sent."""

    def tell(self) -> int:
        raise io.UnsupportedOperation

    def take(self) -> bytes:
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data


@router.get("/submissions/{submission_id}/outputs.zip", openapi_extra=GIVES_BYTES)
def zip_outputs(request: ApiRequest, submission_id: Key) -> HttpResponseBase:
    """All that its jobs have left in the spool, in a folder for each job."""
    submission = controlled_submission(request.user, submission_id)
    if spool.has_expired(submission.finished_at):
        raise NotFound("The files of this submission have expired from the spool.")
    response = StreamingHttpResponse(_zipped(_files(request.user, submission)))
    return as_download(response, f"submission-{submission.id}.zip")


def _files(user: User, submission: Submission) -> Iterator[tuple[str, str]]:
    jobs = Job.objects.filter(submission=submission).select_related("cluster", "submission").order_by("id")
    last = -1
    while some := list(jobs.filter(id__gt=last)[:JOBS_AT_ONCE]):
        for job in some:
            for name, place in output.in_spool(user, job).items():
                yield f"{job.label}/{name}", place
        last = some[-1].id


def _zipped(files: Iterator[tuple[str, str]]) -> Iterator[bytes]:
    unsent = _Unsent()
    with zipfile.ZipFile(unsent, "w") as archive:
        for name, place in files:
            try:
                entry = zipfile.ZipInfo.from_file(place, name, strict_timestamps=False)
                descriptor = os.open(place, os.O_RDONLY | os.O_NOFOLLOW)
            except FileNotFoundError:  # a later run has replaced it, or it has just expired
                continue
            with open(descriptor, "rb") as source, archive.open(entry, "w") as target:
                while piece := source.read(PIECE):
                    target.write(piece)
                    yield unsent.take()
    yield unsent.take()
