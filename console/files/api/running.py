"""A running job's processes, and the files in its folder."""

from functools import partial
from typing import Literal

import msgspec
from django.http import HttpResponse, HttpResponseBase
from ninja import Router

from caraway.errors import NotAllowed
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Moment, Output, json_response
from console.files.api.content import GIVES_A_RANGE, Length, Offset, ranged_download
from scheduler.jobs.selection import find_job
from scheduler.models import User
from scheduler.operations import running

router = Router(tags=["Files"])


class JobProcess(Output):
    pid: int
    parent: int
    depth: int
    """How many of the job's processes it descends from."""
    state: str
    command: str
    cpu_seconds: float
    memory_kb: int
    age_seconds: float


class JobProcesses(Output):
    processes: list[JobProcess]
    more: bool
    """Only the first 1,000 are listed."""


class FolderEntry(Output):
    name: str
    kind: Literal["folder", "file", "other"]
    size: int
    modified_at: Moment


class Folder(Output):
    entries: list[FolderEntry]
    more: bool
    """Only 5,000 are listed."""


def _user_of(request: ApiRequest) -> User:
    if request.auth.read_only:  # or it could read a token that is not
        raise NotAllowed("This token is read-only, so it cannot look into a running job.")
    return request.user


@router.get("/jobs/{job}/processes", response=JobProcesses, tags=["Jobs"])
def list_processes(request: ApiRequest, job: str) -> HttpResponse:
    """Those of your running job. Each is followed by its descendants."""
    return json_response(msgspec.to_builtins(running.processes(_user_of(request), find_job(job))))


@router.get("/jobs/{job}/folder", response=Folder)
def list_folder(request: ApiRequest, job: str, path: str = "") -> HttpResponse:
    """What is in the folder where your running job works, or at `path` below it."""
    return json_response(msgspec.to_builtins(running.folder(_user_of(request), find_job(job), path)))


@router.get("/jobs/{job}/folder/{path:name}", openapi_extra=GIVES_A_RANGE)
def read_in_folder(
    request: ApiRequest, job: str, name: str, offset: Offset = 0, length: Length | None = None
) -> HttpResponseBase:
    """A file in that folder as it is now, with the same ranges and headers as the job's output."""
    found = find_job(job)
    place = running.place_of(_user_of(request), found, name)
    refusal = partial(running.refusal, request.user, found)
    return ranged_download(request, found, place, offset, length, name, must_exist=True, refusal=refusal)
