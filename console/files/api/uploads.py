"""Sending files to the server: uploads, a spooled cluster's inputs, and a job's standard input."""

from django.http import HttpResponse
from ninja import Router

from caraway.errors import BadInput, NotFound
from caraway.transfer import bundles
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Key, Moment, json_response
from console.common.submissions import find_submission
from console.files.api.content import TAKES_BYTES, File, Files, content_length, file_listing
from scheduler.execution import user_logs
from scheduler.files import standard_input, stored_files
from scheduler.jobs.selection import find_job
from scheduler.models import Upload
from scheduler.operations.uploads import copy_inputs, spool_cluster_inputs
from scheduler.submit import uploads

router = Router(tags=["Files"])


class Uploaded(Files):
    id: int
    """Give it as `upload` when submitting."""
    expires_at: Moment | None
    """When it is deleted, unless a submission has taken it."""


def _upload_details(upload: Upload) -> dict[str, object]:
    files = file_listing(uploads.names(upload))
    return {"id": upload.id, "files": files, "expires_at": stored_files.unused_until(upload)}


@router.post("/uploads", response={201: Uploaded})
def begin_upload(request: ApiRequest, copy_of: Key | None = None) -> HttpResponse:
    """A folder for a submission's input files. It is deleted if none takes it within a day.

    It is empty, or starts with the inputs of the submission that `copy_of` names.
    """
    upload = (
        uploads.begin(request.user)
        if copy_of is None
        else copy_inputs(request.user, find_submission(copy_of))
    )
    if upload is None:
        raise NotFound(f"Submission {copy_of} has no uploaded files in the spool.")
    return json_response(_upload_details(upload), 201)


@router.get("/uploads/{int:upload}", response=Uploaded)
def get_upload(request: ApiRequest, upload: Key) -> dict[str, object]:
    return _upload_details(uploads.find(request.user, upload))


@router.put("/uploads/{int:upload}/files/{path:name}", response=File, openapi_extra=TAKES_BYTES)
def upload_file(request: ApiRequest, upload: Key, name: str, executable: bool = False) -> dict[str, object]:
    """The body is the file. A submission's `executable` can be run whatever is said here."""
    found = uploads.find(request.user, upload)
    length = content_length(request)
    uploads.add(found, name, request, length, executable)
    return {"name": name, "size": length}


@router.delete("/uploads/{int:upload}/files/{path:name}", response={204: None})
def delete_uploaded_file(request: ApiRequest, upload: Key, name: str) -> HttpResponse:
    uploads.remove(uploads.find(request.user, upload), name)
    return HttpResponse(status=204)


# The routes below serve the commands and the pages alone, and so are left out of the OpenAPI description.


@router.post("/uploads/{int:upload}/files", include_in_schema=False)
def upload_bundle(request: ApiRequest, upload: Key) -> HttpResponse:
    """The body is a bundle, in which a page sends many small files at once."""
    uploads.add_bundle(uploads.find(request.user, upload), request)
    return HttpResponse(status=204)


@router.put("/clusters/{int:cluster}/inputs", include_in_schema=False)
def spool_inputs(request: ApiRequest, cluster: Key) -> HttpResponse:
    """Answers with the text to add to each of the cluster's user logs, by its path."""
    spooled = spool_cluster_inputs(request.user, cluster, request)
    return json_response(user_logs.submit_events(spooled))


@router.put("/jobs/{job}/stdin", include_in_schema=False)
def add_input(request: ApiRequest, job: str, offset: Key = 0, last: bool = False) -> HttpResponse:
    """The body is a piece of the standard input of a job of `caraway run`, as plain bytes."""
    found = find_job(job)
    length = content_length(request)
    if length > standard_input.LARGEST_PIECE:
        raise BadInput(f"A piece may have at most {standard_input.LARGEST_PIECE:,} bytes.")
    try:
        data = b"".join(bundles.exactly(request, length))
    except bundles.CutShort:
        raise BadInput("The piece was cut short. Send it again.") from None
    return json_response({"has_room": standard_input.add(request.user, found, offset, data, last)})


@router.delete("/jobs/{job}/stdin", include_in_schema=False)
def discard_input(request: ApiRequest, job: str) -> HttpResponse:
    standard_input.discard(request.user, find_job(job))
    return HttpResponse(status=204)
