"""The room that a user's files take in the spool, and deleting them."""

from django.http import HttpResponse
from ninja import Router, Status

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Key, Output
from console.common.submissions import find_submission
from scheduler.files import expiry, space

router = Router(tags=["Files"])


class SpoolUse(Output):
    used: int
    """Bytes of your uploads and outputs."""
    limit: float


@router.get("/account/files", response=SpoolUse, tags=["Account"])
def get_spool_use(request: ApiRequest) -> SpoolUse:
    return SpoolUse(used=space.used_by(request.user.id), limit=space.limit())


@router.delete("/account/files", response={204: None}, tags=["Account"])
def clear_spool(request: ApiRequest) -> Status[None]:
    """Delete the inputs and outputs of all your finished submissions."""
    expiry.discard_finished(request.user)
    return Status(204, None)


@router.delete("/submissions/{submission_id}/files", response={204: None})
def delete_files(request: ApiRequest, submission_id: Key) -> HttpResponse:
    """Delete a finished submission's inputs and outputs from the spool."""
    expiry.discard_submission(request.user, find_submission(submission_id))
    return HttpResponse(status=204)
