"""What a description would queue, and whether any machine could run it."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import islice

from caraway.language import classads
from caraway.language.arguments import job_arguments
from caraway.language.submit import Description
from caraway.language.values import Ad, display, lowered
from scheduler.jobs.ads import overlaid
from scheduler.models import Machine, User
from scheduler.negotiation import why
from scheduler.submit import clusters

JOBS_SHOWN = 5


@dataclass(frozen=True)
class Preview:
    count: int
    commands: list[str]
    """The commands of the first few jobs."""
    warnings: list[str]
    survey: why.Survey
    """How the pool's machines match the first job."""
    grid_resource: str
    """Where it would run, if not on this pool's machines."""


def preview(
    by: User, description: Description, uploaded: Collection[str] = (), access_point: Machine | None = None
) -> Preview:
    expansion = clusters.preview(by, description, uploaded=uploaded, access_point=access_point)
    ads = [overlaid(expansion.cluster_ad, own) for own in islice(expansion.jobs, JOBS_SHOWN)]
    commands = [as_typed(words_of(lowered(ad))) for ad in ads]
    missing = _first_missing_input(ads, uploaded) if description.directory is None else ""
    if missing:
        expansion.warnings.append(
            f"The input {missing[:200]!r} is not among the uploaded files, so its job would be held."
        )
    resource = classads.attribute("GridResource", lowered(ads[0]))
    return Preview(
        expansion.count, commands, expansion.warnings, why.preview(ads[0], by), str(resource or "")
    )


def _first_missing_input(ads: list[Ad], uploaded: Collection[str]) -> str:
    """The first input that is neither an uploaded file nor a folder of them."""
    for ad in ads:
        names = classads.attribute("TransferInput", lowered(ad))
        if not isinstance(names, str) or "$$(" in names:  # $$() is expanded only once the job is matched
            continue
        for name in names.split(","):
            path = posixpath.normpath(name.strip()).lstrip("/")
            if not (path == "." or path in uploaded or any(it.startswith(f"{path}/") for it in uploaded)):
                return name
    return ""


def words_of(ad: Mapping[str, str]) -> list[str]:
    """The job's program and its arguments."""
    program, *arguments = (classads.attribute(name, ad) for name in ("Cmd", "Args", "Arguments"))
    old, new = (text if isinstance(text, str) else None for text in arguments)
    return [display(program), *job_arguments(old, new)]


def as_typed(words: list[str]) -> str:
    """The command as a user would type it. A shell script is shown bare, since more quotes obscure it."""
    return words[2] if words[:2] == ["/bin/sh", "-c"] and len(words) == 3 else shlex.join(words)
