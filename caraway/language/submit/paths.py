"""The paths that a job's commands name. The submitter and the server both use this, so they agree."""

from __future__ import annotations

import re

from caraway.language import urls
from caraway.language.strings import without_quotes
from caraway.language.submit.file_lists import parse_plugins
from caraway.language.submit.job import UNKNOWN_CLUSTER, Job

NULL_FILE = "/dev/null"


def joined(folder: str | None, path: str) -> str:
    """The path from a folder. `..` is kept, since it may follow a symbolic link."""
    whole = f"{folder}/{path}" if folder and not path.startswith("/") else path
    return re.sub("//+", "/", whole) if "//" in whole else whole


def is_known(path: str) -> bool:
    """Whether the path is known before the cluster has an id and the job has a machine."""
    return "$$(" not in path and str(UNKNOWN_CLUSTER) not in path


def working_directory(job: Job) -> str | None:
    """The job's Iwd, or None for a job that has only a scratch folder."""
    given = job.command("initialdir")
    submit_folder = job.description.directory
    if not given:
        return submit_folder
    if submit_folder is None and not given.startswith("/"):
        raise job.error("initialdir", "there is no submit folder, so this must be an absolute path")
    return joined(submit_folder, given)


def in_grid_universe(job: Job) -> bool:
    return job.command("universe").lower() in ("grid", "9")


def grid_type(job: Job) -> str:
    """The first word of a grid job's `grid_resource` in lower case, such as "ec2". Otherwise ""."""
    return "".join(job.command("grid_resource").lower().split()[:1]) if in_grid_universe(job) else ""


def transfers_executable(job: Job) -> bool:
    if job.command("shell") or grid_type(job) == "ec2":
        return False
    name = job.command("executable")
    if urls.is_url(name):
        return job.flag("transfer_executable", True)
    uploaded = job.context.uploaded
    if job.description.directory is None and name not in uploaded and name.removeprefix("./") not in uploaded:
        return False
    return job.flag("transfer_executable", not _is_of_environment(job, name))


def _is_of_environment(job: Job, name: str) -> bool:
    """Whether the executable is a program of the job's environment, such as `python`."""
    description = job.description
    if "/" in name or description.directory is None or not environment_file(job):
        return False
    if description.environment_inputs:  # so the submitter has looked for both files
        return joined(description.directory, name) not in description.sizes
    return bool(re.fullmatch(r"[^.]+|python[\d.]+", name))


def environment_file(job: Job) -> str:
    return without_quotes(job.command("environment_file"))


def is_conda_file(name: str) -> bool:
    return name.lower().endswith((".yml", ".yaml"))


def environment_inputs(job: Job) -> list[str]:
    """The files that the job's environment file names, as far as the submitter has found them."""
    name = environment_file(job)
    known = job.description.environment_inputs
    return known.get(joined(working_directory(job), name), []) if name and known else []


def local_executable(job: Job) -> str:
    """The executable's path. If it is transferred, it starts from the submit folder, not initialdir."""
    if urls.is_url(job.command("executable")):
        return job.command("executable")
    folder = job.description.directory if transfers_executable(job) else working_directory(job)
    return joined(folder, job.command("executable"))


def executable(job: Job) -> str:
    """The value of the job's Cmd attribute."""
    if job.command("shell"):
        return "/bin/sh"
    return local_executable(job) if transfers_executable(job) else job.command("executable")


def file_list(job: Job, command: str) -> list[str]:
    names = [name.strip() for name in without_quotes(job.command(command)).replace("\n", ",").split(",")]
    return [name for name in names if name]


def plugins(job: Job) -> dict[str, str]:
    """By scheme, the transfer plugins that the job brings along."""
    if not job.command("transfer_plugins"):
        return {}
    return job.converted("transfer_plugins", lambda text: parse_plugins(without_quotes(text)))


def inputs(job: Job) -> list[str]:
    """The paths of standard input and the input files on the submitter's machine. URLs are left out."""
    names = [*file_list(job, "transfer_input_files"), *dict.fromkeys(plugins(job).values())]
    if job.command("input") not in ("", NULL_FILE) and job.flag("transfer_input", True):
        names.append(job.command("input"))
    if name := environment_file(job):
        names += [name, *environment_inputs(job)]
    folder = working_directory(job) if names else None
    return [joined(folder, name) for name in names if not urls.is_url(name)]
