"""All that a submission's jobs have left in the spool, as one zip file that is made while it is sent."""

import io
import os
import re
import zipfile
from collections.abc import Iterator

from django.http import HttpResponseBase, StreamingHttpResponse
from ninja import Router

from caraway.errors import NotFound
from caraway.protocol import STREAMS
from console.common import sweeps
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Key
from console.common.submissions import controlled_submission
from console.files.api.content import GIVES_BYTES, as_download
from scheduler.files import spool
from scheduler.models import Job, Submission, User
from scheduler.operations import output

router = Router(tags=["Files"])

JOBS_PER_QUERY = 200
JOBS_SAMPLED = 20  # at each end of a submission
PIECE_BYTES = 1 << 20
NAME_LENGTH = 50  # characters of up to 4 bytes, after the job's id. File systems allow 255 bytes
_NAME_WORD = re.compile(r"(?:(?<!\S)-(?=\d))?\w+(?:[.+=-]\w+)*")  # safe on any system and in a shell


class _SendBuffer(io.BytesIO):
    """The bytes not yet sent. It refuses to tell its position, so that zipfile never seeks back."""

    def tell(self) -> int:
        raise io.UnsupportedOperation

    def take(self) -> bytes:
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data


@router.get("/submissions/{submission_id}/outputs.zip", openapi_extra=GIVES_BYTES)
def zip_outputs(request: ApiRequest, submission_id: Key) -> HttpResponseBase:
    """All that its jobs have left in the spool, in a folder for each job, such as `5.0_seed-3`."""
    submission = controlled_submission(request.user, submission_id)
    if gone := output.why_gone(submission):
        raise NotFound(gone)
    response = StreamingHttpResponse(_zipped(_files(request.user, submission)))
    return as_download(response, f"submission-{submission.id}.zip")


def _files(user: User, submission: Submission) -> Iterator[tuple[str, str]]:
    """Each output's name in the archive, and its path in the spool."""
    jobs = Job.objects.filter(submission=submission).select_related("cluster", "submission").order_by("id")
    # Compared with each batch, so that every folder is named by the same values
    ends = [*jobs[:JOBS_SAMPLED], *jobs.reverse()[:JOBS_SAMPLED]]
    last_key = -1
    in_history: set[str] = set()
    while batch := list(jobs.filter(id__gt=last_key)[:JOBS_PER_QUERY]):
        comparisons = sweeps.compare([*batch, *ends])
        for job in batch:
            in_history.add(job.label)
            folder = _folder_name(job, comparisons[job.id])
            for name, path in output.in_spool(user, job).items():
                yield f"{folder}/{name}", path
        last_key = batch[-1].id
    yield from _of_pruned_jobs(submission, in_history)


def _folder_name(job: Job, comparison: sweeps.Comparison) -> str:
    """The job's id, and then its DAG node, or what tells it from its siblings, or its submission's name."""
    text = comparison.node or " ".join(comparison.differences) or job.submission.name
    name = sweeps.shortened("-".join(_NAME_WORD.findall(text)), NAME_LENGTH, mark="--")
    return f"{job.label}_{name}" if name else job.label


def _of_pruned_jobs(submission: Submission, in_history: set[str]) -> Iterator[tuple[str, str]]:
    """The outputs of jobs that have left history. Their streams get standard names, as the job's are gone."""
    for folder in sorted((spool.area("outputs") / str(submission.id)).glob("*[0-9]")):
        if folder.name in in_history:
            continue
        names = spool.listing(folder / "files")
        for name in names:
            yield f"{folder.name}/{name}", str(folder / "files" / name)
        for stream in STREAMS:
            name = f"_condor_{stream}" if stream in names else stream  # an output may be called stdout
            yield f"{folder.name}/{name}", str(folder / stream)


def _zipped(files: Iterator[tuple[str, str]]) -> Iterator[bytes]:
    buffer = _SendBuffer()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in files:
            try:
                entry = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False)
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            except FileNotFoundError:  # a later run has replaced it, or it has just expired
                continue
            with open(descriptor, "rb") as source, archive.open(entry, "w") as target:
                while piece := source.read(PIECE_BYTES):
                    target.write(piece)
                    yield buffer.take()
    yield buffer.take()
