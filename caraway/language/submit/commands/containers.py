"""The container and docker universes: a job's image, and how it is run."""

from __future__ import annotations

import os

from caraway.errors import BadInput
from caraway.language import images
from caraway.language.strings import without_quotes, words
from caraway.language.submit import paths
from caraway.language.submit.commands.universes import VANILLA, universe_number
from caraway.language.submit.job import Job
from caraway.language.values import Ad, literal, quote

_COMMANDS = {"container_image": "ContainerImage", "docker_image": "DockerImage"}
_REGISTRY_HINT = "For an image in a registry, begin with docker://"
_OPTIONS = (
    "mount_under_scratch",
    "container_target_dir",
    "docker_network_type",
    "docker_override_entrypoint",
    "docker_pull_policy",
)


def attributes(job: Job) -> Ad:
    universe = job.command("universe").lower()
    named = paths.image(job)
    if named is None:
        if universe in ("container", "docker"):
            raise job.error("universe", f"add a line that names the image, such as {universe}_image = ...")
        for command in filter(job.command, _OPTIONS):
            raise job.error(command, "it needs a container_image or a docker_image")
        return {}
    command, image = named
    if paths.grid_type(job) == "condor" and command not in _COMMANDS:
        return {}  # the other pool reads the attribute
    if universe_number(job) != VANILLA:
        raise job.error(command, f"a job of the {universe} universe cannot have a container")
    if job.command("container_image") and job.command("docker_image"):
        raise job.error("docker_image", "it cannot be used together with container_image")
    if image and paths.is_known(image):
        try:
            images.check(image)
        except BadInput as error:
            raise job.error(command, error.cause) from None
    ad = _options(job)
    if command in _COMMANDS:
        as_given = without_quotes(job.command(command)).strip()
        ad[_COMMANDS[command]] = quote(image if paths.image_url(job) else as_given)
        if universe == "docker":
            ad["WantDocker"] = "true"
        else:
            ad |= {"WantContainer": "true", images.kind_of(image).job_attribute: "true"}
    if command == "container_image" and images.kind_of(image) is not images.Kind.REGISTRY:
        if not paths.image_to_send(job):
            _check_can_be_there(job, image)
            ad["TransferContainer"] = "false"
        elif job.context.spool and images.kind_of(image) is images.Kind.FOLDER:
            cause = "a folder cannot be spooled. Make it a .sif file, or if the machines have it, add: "
            raise job.error(command, f"{cause}transfer_container = false")
    return ad


def _check_can_be_there(job: Job, image: str) -> None:
    """Refuse a relative path if the job has nothing but an empty scratch folder."""
    has_files = paths.working_directory(job) or job.command("transfer_input_files") or paths.image_url(job)
    if not (has_files or image.startswith(("/", "$$("))):
        raise job.error("container_image", f"no such file was uploaded. {_REGISTRY_HINT}")


def _options(job: Job) -> Ad:
    ad = Ad()
    if folder := without_quotes(job.command("container_target_dir")):
        if not images.is_mount_point(folder):
            raise job.error("container_target_dir", "it must be an absolute path, such as /srv")
        ad["ContainerTargetDir"] = quote(folder)
    if folders := words(without_quotes(job.command("mount_under_scratch"))):
        if not all(map(images.is_mount_point, folders)):
            raise job.error("mount_under_scratch", "each must be an absolute path, such as /data")
        ad["MountUnderScratch"] = quote(",".join(folders))
    if network := job.choice("docker_network_type", ("HOST", "NONE")):
        ad["DockerNetworkType"] = quote(network.lower())
    if policy := job.choice("docker_pull_policy", ("ALWAYS", "MISSING")):
        ad["DockerPullPolicy"] = quote(policy.lower())
    if job.command("docker_override_entrypoint"):
        ad["DockerOverrideEntrypoint"] = literal(job.flag("docker_override_entrypoint", False))
    return ad


def clauses(job: Job) -> list[str]:
    """What the job's Requirements must say, for it to run only where its image can."""
    named = paths.image(job)
    if named is None:
        return []
    if job.command("universe").lower() == "docker":
        return ["TARGET.HasDocker"]
    _, image = named
    if not (image and paths.is_known(image)):
        return ["TARGET.HasContainer"]
    return ["TARGET.HasContainer", f"TARGET.{images.kind_of(image).machine_attribute}"]


def files(job: Job) -> list[str]:
    """The path of the job's image, if that is the submitter's."""
    name = paths.image_to_send(job)
    return [paths.joined(paths.working_directory(job), name)] if name and "://" not in name else []


def check_locally(job: Job) -> None:
    """Refuse an image that is not there. A .sif file may yet be made, as by an earlier node of a DAG."""
    for path in filter(paths.is_known, files(job)):
        if images.kind_of(path) is images.Kind.FOLDER and not os.path.exists(path):
            raise job.error("container_image", f"there is no {path}. {_REGISTRY_HINT}")
