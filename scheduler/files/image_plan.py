"""Which container image a job names, and whether that is a file of its submitter's."""

from __future__ import annotations

import posixpath

from caraway.language import images
from caraway.protocol import SENT_IMAGE, Source
from scheduler.files.plans import FilePlan


def image_of(plan: FilePlan) -> tuple[str, str]:
    """The attribute that names the job's image, and the image. Both are empty if it has none."""
    for attribute in images.ATTRIBUTES:
        if name := plan.text(attribute):
            return attribute, images.as_named_by(attribute, name)
    return "", ""


def image_source(plan: FilePlan) -> Source | None:
    """The image, if it is to come from where the job's inputs do. It is cached, so it is not one of them."""
    attribute, name = image_of(plan)
    if attribute != "ContainerImage" or name.startswith((images.DOCKER, images.ON_EVERY_MACHINE)):
        return None
    if plan.ad.value("TransferContainer") is False:
        return None
    return Source(posixpath.join(plan.input_folder, name), SENT_IMAGE, keeps_links=True)
