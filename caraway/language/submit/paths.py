"""The paths that a job's commands name. Both sides use this, so they agree on them."""

from __future__ import annotations

import re

from caraway.language.strings import without_quotes
from caraway.language.submit.job import Job

NULL_FILE = "/dev/null"
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,30}://")


def joined(folder: str | None, path: str) -> str:
    """Not normalised, since `..` after a link leads elsewhere than it reads."""
    whole = f"{folder}/{path}" if folder and not path.startswith("/") else path
    return re.sub("//+", "/", whole) if "//" in whole else whole


def working_directory(job: Job) -> str | None:
    """None for a job that runs in a scratch folder and has no folder of its own."""
    given, submit_folder = job.command("initialdir"), job.description.directory
    if not given:
        return submit_folder
    if submit_folder is None and not given.startswith("/"):
        raise job.fault("initialdir", "there is no submit folder, so this must be an absolute path")
    return joined(submit_folder, given)


def in_grid_universe(job: Job) -> bool:
    return job.command("universe").lower() in ("grid", "9")


def grid_type(job: Job) -> str:
    return "".join(job.command("grid_resource").lower().split()[:1]) if in_grid_universe(job) else ""


def transfers_executable(job: Job) -> bool:
    if job.command("shell") or grid_type(job) == "ec2":
        return False
    name, uploaded = job.command("executable"), job.context.uploaded
    if job.description.directory is None and name not in uploaded and name.removeprefix("./") not in uploaded:
        return False
    return job.flag("transfer_executable", True)


def local_executable(job: Job) -> str:
    """One that is transferred is relative to the submit folder, and not to initialdir."""
    folder = job.description.directory if transfers_executable(job) else working_directory(job)
    return joined(folder, job.command("executable"))


def executable(job: Job) -> str:
    if job.command("shell"):
        return "/bin/sh"
    return local_executable(job) if transfers_executable(job) else job.command("executable")


def file_list(job: Job, command: str) -> list[str]:
    names = [name.strip() for name in without_quotes(job.command(command)).replace("\n", ",").split(",")]
    if url := next(filter(_URL.match, names), None):
        raise job.fault(command, f"transfers by URL ({url.partition(':')[0]}://) are not supported")
    return [name for name in names if name]


def inputs(job: Job) -> list[str]:
    """Standard input and the input files, as they are seen from the submit folder's machine."""
    names = file_list(job, "transfer_input_files")
    if job.command("input") not in ("", NULL_FILE) and job.flag("transfer_input", True):
        names.append(job.command("input"))
    folder = working_directory(job) if names else None
    return [joined(folder, name) for name in names]
