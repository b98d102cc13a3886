"""The names of container images: a `.sif` file, a folder, or `docker://` and a name in a registry."""

from __future__ import annotations

import posixpath
import re
from enum import Enum
from typing import NamedTuple

from caraway.errors import BadInput
from caraway.language import urls

DOCKER = "docker://"
DOCKER_HUB = "docker.io"
LONGEST_NAME = 1000
ATTRIBUTES = ("ContainerImage", "DockerImage", "ApptainerImage", "SingularityImage")
"""Those by which a job names its image, in order of precedence."""
ON_EVERY_MACHINE = "/cvmfs/"
_REGISTRY_SCHEMES = ("docker", "oras", "library", "shub")

_REFERENCE = re.compile(
    r"(?:(?P<registry>localhost(?::\d+)?|\[[\da-f:]+\](?::\d+)?|[A-Za-z\d][A-Za-z\d-]*+[.:][A-Za-z\d.:-]++)/)?"
    r"(?P<repository>[a-z\d][a-z\d._-]*+(?:/[a-z\d][a-z\d._-]*+)*+)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>sha\d+:[\da-f]{32,}))?",
    re.ASCII,
)


class Kind(Enum):
    """Each value ends the names of a job's Want... attribute and a machine's Has... attribute."""

    REGISTRY = ("DockerImage", "DockerURL")
    SIF = ("SIF", "SIF")
    FOLDER = ("SandboxImage", "SandboxImage")

    @property
    def job_attribute(self) -> str:
        return f"Want{self.value[0]}"

    @property
    def machine_attribute(self) -> str:
        return f"Has{self.value[1]}"


MACHINE_ATTRIBUTES = ("HasContainer", "HasDocker", *(kind.machine_attribute for kind in Kind))
"""Those that submitting makes a job with an image require."""


class Reference(NamedTuple):
    """An image in a registry, with Docker's defaults filled in."""

    registry: str
    repository: str
    version: str  # ":TAG" or "@DIGEST"

    def __str__(self) -> str:
        return f"{self.registry}/{self.repository}{self.version}"


def kind_of(image: str) -> Kind:
    if image.startswith(DOCKER):
        return Kind.REGISTRY
    return Kind.SIF if image.endswith(".sif") else Kind.FOLDER


def is_sif_url(image: str) -> bool:
    if not urls.is_url(image) or urls.scheme_of(image) in _REGISTRY_SCHEMES:
        return False
    return kind_of(urls.file_name(image)) is Kind.SIF


def as_named_by(attribute: str, name: str) -> str:
    """The image that one of ATTRIBUTES names. Only DockerImage may leave out `docker://`."""
    return DOCKER + name.removeprefix(DOCKER) if name and attribute == "DockerImage" else name


def parse_reference(image: str) -> Reference:
    found = _REFERENCE.fullmatch(image.removeprefix(DOCKER))
    if not found:
        raise BadInput(
            "an image in a registry is named [REGISTRY/]NAME[:TAG], with no password, and NAME in lower case"
        )
    registry = found["registry"] or DOCKER_HUB
    repository = found["repository"]
    if registry == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    version = f"@{found['digest']}" if found["digest"] else f":{found['tag'] or 'latest'}"
    return Reference(registry, repository, version)


def check(image: str) -> None:
    """Raise BadInput if this cannot name an image."""
    if len(image) > LONGEST_NAME:
        raise BadInput(f"an image's name may have at most {LONGEST_NAME:,} characters")
    if kind_of(image) is Kind.REGISTRY:
        parse_reference(image)
    elif "://" in image or image.startswith("docker:"):
        raise BadInput("an image is a .sif file, a folder, or docker:// and a name")


def is_mount_point(path: str) -> bool:
    """Whether a folder could be mounted at this path in a container."""
    return path.startswith("/") and bool(posixpath.normpath(path).strip("/"))
