"""Listing the pool's apps, starting one, and following its job."""

from typing import Annotated, Any

import msgspec
from ninja import Body, Router, Status
from pydantic import Field

from caraway.errors import Conflict
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import IdempotencyKey, Input, Output, digest_of
from console.interactive import states
from console.interactive.forms import MAX_AMOUNT
from scheduler.execution.apps import listens
from scheduler.jobs.ads import JobAd
from scheduler.jobs.queries import controlled_job
from scheduler.operations import apps
from scheduler.submit.apps import MAX_PACKAGES_LENGTH

router = Router(tags=["Apps"])


class AppChoices(Input):
    """What is left out is as it was the last time that you started the app, or else its default."""

    cpus: Annotated[int, Field(ge=1, le=MAX_AMOUNT)] | None = None
    memory: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    """As for request_memory, such as "4 GB"."""
    gpus: Annotated[int, Field(ge=0, le=MAX_AMOUNT)] | None = None
    hours: Annotated[float, Field(gt=0, le=MAX_AMOUNT)] | None = None
    image: Annotated[str, Field(max_length=1000)] | None = None
    packages: Annotated[str, Field(max_length=MAX_PACKAGES_LENGTH)] | None = None
    """The text of a requirements.txt or an environment.yml."""
    folder: Annotated[str, Field(max_length=40)] | None = None
    """`home`, `new`, `latest` for the files that you last left in this app, or the id of a job."""


class UsualChoices(Output):
    cpus: int
    memory: str
    gpus: int
    hours: float | None
    """Null is the pool's default."""
    image: str
    packages: str
    folder: str


class OfferedApp(Output):
    name: str
    title: str
    description: str
    choices: UsualChoices


class AppList(Output):
    apps: list[OfferedApp]


class AppJob(Output):
    id: str
    app: str
    state: states.AppState
    reason: str
    """Why it waits, what it is doing as it starts, or why it is held or has ended."""
    runs_in_home: bool
    has_files: bool
    """Whether another can start from its files."""


class StartedApp(AppJob):
    warnings: list[str]


class AppJobList(Output):
    jobs: list[AppJob]


@router.get("/apps", response=AppList)
def list_apps(request: ApiRequest) -> dict[str, Any]:
    """The apps that the pool offers, each with the choices that it would start with."""
    offered = apps.offered()
    pairs = zip(offered, apps.usual_choices(request.user, offered), strict=True)
    return {"apps": [vars(app) | {"choices": choices} for app, choices in pairs]}


@router.post("/apps/{name}/jobs", response={201: StartedApp})
def start_app(
    request: ApiRequest,
    name: str,
    body: Body[AppChoices] = AppChoices(),  # noqa: B008
    key: IdempotencyKey = "",
) -> Status[dict[str, Any]]:
    """Queue a job that runs the app. Once it is `ready`, open it from the Interactive page."""
    app = apps.find(name)
    (usual,) = apps.usual_choices(request.user, [app])
    choices = msgspec.structs.replace(usual, **body.model_dump(exclude_none=True))
    started = apps.start(request.user, app, choices, key, digest_of(body) if key else "")
    (status,) = states.statuses(request.user, [started.job])
    return Status(201, AppJob.model_validate(status).model_dump() | {"warnings": started.warnings})


@router.get("/app-jobs", response=AppJobList)
def list_app_jobs(request: ApiRequest) -> dict[str, Any]:
    """Your apps that have yet to end, and then the last ten that have."""
    return {"jobs": states.statuses(request.user, apps.jobs_of(request.user))}


@router.get("/app-jobs/{job_id}", response=AppJob)
def get_app_job(request: ApiRequest, job_id: str) -> states.AppStatus:
    job = controlled_job(request.user, job_id)
    if not listens(JobAd(job)):
        raise Conflict(f"Job {job.label} is not an app.")
    return states.statuses(request.user, [job])[0]
