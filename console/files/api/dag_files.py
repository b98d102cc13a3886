"""Reading the files of an uploaded DAG, so that they can be fixed for a retry."""

from django.http import FileResponse, HttpResponseBase
from ninja import Router

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Key
from console.common.submissions import find_submission
from console.files.api.content import GIVES_BYTES, Files, as_download, file_listing
from scheduler.dags import uploaded_dags
from scheduler.models import Upload
from scheduler.operations import dags
from scheduler.submit import uploads

router = Router(tags=["DAGs"])


def _upload(request: ApiRequest, submission_id: int) -> Upload:
    return uploaded_dags.upload_of(dags.find_dag(request.user, find_submission(submission_id)))


@router.get("/submissions/{submission_id}/dag/files", response=Files)
def list_dag_files(request: ApiRequest, submission_id: Key) -> dict[str, object]:
    """What was uploaded, and what its nodes have made."""
    return {"files": file_listing(uploads.names(_upload(request, submission_id)))}


@router.get("/submissions/{submission_id}/dag/files/{path:name}", openapi_extra=GIVES_BYTES)
def download_dag_file(request: ApiRequest, submission_id: Key, name: str) -> HttpResponseBase:
    path = uploads.file_named(_upload(request, submission_id), name)
    return as_download(FileResponse(path.open("rb")), name)
