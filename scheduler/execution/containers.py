"""What an agent is told about a job's container."""

from __future__ import annotations

import posixpath

from caraway.errors import BadInput
from caraway.language import images
from caraway.language.strings import words
from caraway.language.values import is_true
from caraway.protocol import Container, Route
from scheduler.files.image_plan import image_of, image_source
from scheduler.files.plans import FilePlan

_NEED_AN_IMAGE = (
    "MountUnderScratch",
    "WantContainer",
    "WantDocker",
    *(kind.job_attribute for kind in images.Kind),
)
_ATTRIBUTES = frozenset(map(str.lower, (*images.ATTRIBUTES, *_NEED_AN_IMAGE)))


def container_of(plan: FilePlan) -> Container | None:
    """Raises BadInput. An edit or a `+Name` can give a job values that submitting has not checked."""
    if not plan.ad.stores_any(_ATTRIBUTES):
        return None
    attribute, image = image_of(plan)
    if not image:
        for name in _NEED_AN_IMAGE:
            if plan.ad.value(name):
                raise BadInput(f"The job has {name}, and names no image.")
        return None
    images.check(image)
    network = plan.text("DockerNetworkType").lower()
    if network not in ("", "host", "none"):
        raise BadInput("DockerNetworkType must be host or none.")
    target = plan.text("ContainerTargetDir")
    own_folders = words(plan.text("MountUnderScratch"))
    if not all(map(images.is_mount_point, [*own_folders, *filter(None, [target])])):
        raise BadInput("ContainerTargetDir and MountUnderScratch must be absolute paths.")
    source = image_source(plan)
    cluster = plan.job.cluster_id
    return Container(
        image=source.path if source else image,
        is_sent=source is not None and plan.route in (Route.RELAYED, Route.KEPT),
        fresh_for=cluster if plan.text("DockerPullPolicy").lower() == "always" else 0,
        uses_entrypoint=attribute == "DockerImage" and not is_true(plan.ad.value("DockerOverrideEntrypoint")),
        binds_executable=plan.route is None and plan.ad.value("TransferExecutable") is not False,
        target_directory=target and posixpath.normpath(target),
        binds=list(words(plan.text("SingularityBind"))),
        own_folders=own_folders,
        has_network=network != "none",
    )
