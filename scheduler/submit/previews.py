"""What a description would queue, and whether any machine could run it."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import islice

from caraway.language import classads
from caraway.language.arguments import job_arguments
from caraway.language.submit import Description
from caraway.language.values import display, lowered
from scheduler import waits
from scheduler.jobs.ads import overlaid
from scheduler.models import Machine, User
from scheduler.models.submissions import Universe
from scheduler.negotiation import why
from scheduler.submit import clusters
from scheduler.submit.missing_files import JOBS_CHECKED, FileCheck

JOBS_SHOWN = 5
_MACHINES_TRIED = 100  # in looking for one that is connected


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
    starts_at: float | None
    files: FileCheck


def preview(
    by: User,
    description: Description,
    uploaded: Collection[str] = (),
    access_point: Machine | None = None,
    check_machines: bool = False,
) -> waits.Steps[Preview]:
    """With `check_machines`, it waits while agents look for the files that the server cannot see."""
    expansion, cluster = clusters.preview(by, description, uploaded=uploaded, access_point=access_point)
    jobs = list(islice(expansion.jobs, JOBS_CHECKED))
    ads = [lowered(overlaid(expansion.cluster_ad, own)) for own in jobs[:JOBS_SHOWN]]
    survey, suitable = why.preview(ads[0], by)
    if cluster.universe == Universe.VANILLA:
        machine = Machine.objects.filter(name__in=suitable[:_MACHINES_TRIED]).exclude(connection="").first()
    else:
        machine = access_point if cluster.universe == Universe.LOCAL else None
    files = FileCheck(cluster, jobs, len(description.statements), uploaded, machine)
    if check_machines:
        yield from files.ask_machines()
    start = classads.attribute("DeferralTime", ads[0])
    return Preview(
        count=expansion.count,
        commands=[as_typed(words_of(ad)) for ad in ads],
        warnings=expansion.warnings,
        survey=survey,
        grid_resource=str(classads.attribute("GridResource", ads[0]) or ""),
        starts_at=start if isinstance(start, int | float) and 0 < start < 2**35 else None,
        files=files,
    )


def words_of(ad: Mapping[str, str]) -> list[str]:
    """The job's program and its arguments."""
    program, *arguments = (classads.attribute(name, ad) for name in ("Cmd", "Args", "Arguments"))
    old, new = (text if isinstance(text, str) else None for text in arguments)
    return [display(program), *job_arguments(old, new)]


def as_typed(words: list[str]) -> str:
    """The command as a user would type it. A shell script is shown bare, since more quotes obscure it."""
    return words[2] if words[:2] == ["/bin/sh", "-c"] and len(words) == 3 else shlex.join(words)
