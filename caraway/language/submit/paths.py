"""The paths that a job's commands name. The submitter and the server both use this, so they agree."""

from __future__ import annotations

import re

from caraway.language import images, urls
from caraway.language.strings import without_quotes
from caraway.language.submit.file_lists import parse_plugins
from caraway.language.submit.job import UNKNOWN_CLUSTER, Job
from caraway.language.values import constant

NULL_FILE = "/dev/null"
_SYSTEM_PROGRAM = re.compile(r"/(usr/(local/)?)?s?bin/[^/]+")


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
    if not name:
        return False
    if urls.is_url(name):
        return job.flag("transfer_executable", True)
    uploaded = job.context.uploaded
    if job.description.directory is None and name not in uploaded and name.removeprefix("./") not in uploaded:
        return False
    return job.flag("transfer_executable", not (_is_of_environment(job, name) or _is_of_image(job, name)))


def _is_of_image(job: Job, name: str) -> bool:
    """Whether the executable is such as /bin/cat, of which the submitter's would seldom run in an image."""
    return bool(_SYSTEM_PROGRAM.fullmatch(name) and image(job))


def image(job: Job) -> tuple[str, str] | None:
    """The command that gives the job a container, and its image. That is empty if it is an expression."""
    if url := image_url(job):
        return "container_image", urls.file_name(url)
    for command, attribute in (("container_image", "ContainerImage"), ("docker_image", "DockerImage")):
        if name := without_quotes(job.command(command)).strip():
            return command, images.as_named_by(attribute, name)
    for attribute in images.ATTRIBUTES if job.custom else ():
        command = f"my.{attribute.lower()}"
        value = constant(job.command(command) or "undefined")
        if value not in (None, False, ""):
            return command, images.as_named_by(attribute, value if isinstance(value, str) else "")
    return None


def image_url(job: Job) -> str:
    """The job's container_image, if that is a URL. As in HTCondor, it is then one of the inputs."""
    name = without_quotes(job.command("container_image")).strip()
    return name if images.is_sif_url(name) else ""


def image_to_send(job: Job) -> str:
    """The job's container_image, if that is the submitter's file or folder."""
    command, name = image(job) or ("", "")
    if command != "container_image" or name.startswith((images.DOCKER, images.ON_EVERY_MACHINE)):
        return ""
    if image_url(job):
        return ""
    if job.description.directory is None and name.removeprefix("./") not in job.context.uploaded:
        return ""
    return name if job.flag("transfer_container", True) else ""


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
