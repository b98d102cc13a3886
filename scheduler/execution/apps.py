"""An app's job as it runs: what its agent is told, whether it is ready, and how requests reach it.

All of this is read from the job's ad, so a change to an App record affects only later jobs.
"""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from urllib.parse import unquote

from django.utils.crypto import salted_hmac

from caraway.errors import BadInput
from caraway.language.interactive import WAITING_SCRIPT
from caraway.language.values import is_true
from caraway.protocol import RunSpec, Source
from caraway.protocol.apps import SOCKET, App, Listens
from scheduler.files import checkpoints
from scheduler.files.plans import FilePlan
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import APP_READY, JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Run
from scheduler.models.apps import SECRET_HEADER

NAME = "InteractiveApp"
WORK = "work"
"""The folder of the job's upload that holds the files which it starts from."""

# A socket's path may have 107 bytes, and an app may make sockets with long names in its folder
_BEFORE_COMMAND = """\
if [ ${#APP_FOLDER} -gt 50 ]; then exec 9< "$APP_FOLDER"; APP_FOLDER=/proc/$$/fd/9; fi
export APP_SOCKET="$APP_FOLDER/socket"
if [ -n "$APP_PROGRAM" ] && ! command -v "$APP_PROGRAM" > /dev/null; then
    echo "$APP_PROGRAM is not installed, or this account cannot run it. PATH is $PATH" >&2
    exit 127
fi
"""


@dataclass(frozen=True)
class Endpoint:
    """Where a running app listens, and how a request is to be changed on its way there."""

    port: int
    socket: str
    """In the run's scratch folder. Empty if the app has a port."""
    base_path: str
    strips_base_path: bool
    headers: dict[str, str]

    def target(self, path: str) -> str:
        """The path to ask the app for, given the one that the browser asked for."""
        return f"/{path.removeprefix(self.base_path)}" if self.strips_base_path else path


def base_path(job: Job) -> str:
    return f"/apps/{job.label}/"


def listens(ad: JobAd) -> Listens | None:
    """None if the job is not an app."""
    if not ad.get(NAME.lower()):
        return None
    return next((way for way in Listens if way == ad.text("AppListens")), None)


def serves_pages(ad: JobAd) -> bool:
    return listens(ad) in (Listens.SOCKET, Listens.PORT)


def note_ready(ledger: Ledger, job: Job, run: Run, port: int) -> None:
    """Record that the run's app takes connections. Naming the run keeps that from holding for a later one."""
    lifecycle.annotate(ledger, job, APP_READY, f"{run.id}:{port}")


def _port(job: Job) -> int | None:
    """Zero for an app that has none. None until the app of the job's present run is ready."""
    found = re.fullmatch(rf"{job.run_id}:([0-9]{{1,5}})", JobAd(job).text(APP_READY) or "")
    return int(found[1]) if found else None


def is_ready(job: Job) -> bool:
    return _port(job) is not None


def endpoint(job: Job) -> Endpoint | None:
    """None if the job has no app that serves pages, or that is not ready."""
    ad = JobAd(job)
    port = _port(job)
    if not (job.run_id and serves_pages(ad)) or port is None:
        return None
    header = SECRET_HEADER.match(ad.text("AppSecretHeader") or "")
    headers = {header[1]: header[2].replace("$APP_SECRET", _secret(job.run_id))} if header else {}
    strips_base_path = is_true(ad.value("AppStripsBasePath"))
    return Endpoint(port, "" if port else SOCKET, base_path(job), strips_base_path, headers)


def _secret(run_id: int) -> str:
    """It is derived, so that no row holds it."""
    return salted_hmac("caraway.apps", str(run_id), algorithm="sha256").hexdigest()


def needed_inputs(plan: FilePlan, sources: list[Source]) -> list[Source]:
    """An app that was held saved its whole folder. Its starting files would bring back deleted ones."""
    if listens(plan.ad) is None or not checkpoints.bundle_of(plan.job).exists():
        return sources
    return [source for source in sources if source.path != posixpath.join(plan.input_folder, f"{WORK}/")]


def make_app(spec: RunSpec, plan: FilePlan) -> None:
    """If the job is an app, have its run start the app's command. Raises BadInput."""
    way = listens(plan.ad)
    if way is None:
        return
    if spec.directory or not spec.transfer:
        raise BadInput("An app's job needs should_transfer_files = YES.")
    program = plan.text("AppProgram")
    spec.app = App(
        listens=way,
        program="" if spec.container else program,
        runs_in_home=is_true(plan.ad.value("AppRunsInHome")),
    )
    spec.executable = "/bin/sh"
    spec.arguments = ["-c", _BEFORE_COMMAND + (unquote(plan.text("AppCommand")) or WAITING_SCRIPT)]
    spec.environment |= {
        "APP_PROGRAM": program,
        "APP_BASE_PATH": base_path(plan.job),
        "APP_SECRET": _secret(spec.id),
    }
