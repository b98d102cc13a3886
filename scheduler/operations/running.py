"""Looking into a running job: its processes, and the files in its folder.

Only its owner may, since that folder can hold credentials, or be their home.
"""

from __future__ import annotations

from caraway.errors import BadInput, Conflict, NotAllowed
from caraway.protocol.reads import Folder, ListFolder, ListProcesses, Processes, Read
from caraway.transfer.bundles import check_name
from scheduler.config import knobs
from scheduler.files import reads
from scheduler.files.places import Place
from scheduler.models import Job, Run, User
from scheduler.operations import entry

SWITCH = "ENABLE_JOB_BROWSING"
LONGEST_PATH = 4096


def refusal(by: User, job: Job) -> str:
    """Why the user may not look into the job. Empty if they may, while it runs."""
    if by.id != job.owner_id:
        return f"Only the owner of job {job.label} may look into it."
    if not knobs().flag(SWITCH):
        return f"The pool's admin has turned off looking into running jobs ({SWITCH})."
    return ""


def processes(by: User, job: Job) -> Processes:
    run = _started_run(by, job)
    return reads.look(run.machine, ListProcesses(run=run.id), Processes)


def folder(by: User, job: Job, path: str = "") -> Folder:
    """What is in the folder where the job's program runs, or in one below it."""
    run = _started_run(by, job)
    return reads.look(run.machine, ListFolder(run=run.id, path=path and _checked(path)), Folder)


def place_of(by: User, job: Job, path: str) -> Place:
    """Where to read a file of its `folder`. That is an entry, unlike the lists that its page keeps fresh."""
    run = _started_run(by, job)
    request = Read(run=run.id, path=_checked(path), is_confined=True)
    entry.record(by, job.id, "Read files in its folder", "files", visit=run.id)
    return Place(run.machine, request, job.owner_id)


def _checked(path: str) -> str:
    if len(path) > LONGEST_PATH:
        raise BadInput(f"A path may have at most {LONGEST_PATH:,} characters.")
    check_name(path)
    return path


def _started_run(by: User, job: Job) -> Run:
    if reason := refusal(by, job):
        raise NotAllowed(reason)
    for run in Run.objects.filter(id=job.run_id or 0, started_at__isnull=False).select_related("machine"):
        return run
    raise Conflict(f"Job {job.label} is not running.")
