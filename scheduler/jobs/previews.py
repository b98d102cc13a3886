"""What a description would queue, and whether any machine could run it."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from scheduler.jobs import submitting
from scheduler.jobs.ads import overlaid
from scheduler.language import classads
from scheduler.language.arguments import job_arguments
from scheduler.language.submit import Description
from scheduler.language.values import display, lowered
from scheduler.models import User
from scheduler.negotiation import why

SHOWN = 5


@dataclass(frozen=True)
class Preview:
    count: int
    commands: list[str]
    """Of the first few jobs."""
    warnings: list[str]
    survey: why.Survey
    """For the first job."""
    grid_resource: str
    """Where it would run, if not on this pool's machines."""


def preview(by: User, description: Description, uploaded: Iterable[str] = ()) -> Preview:
    expansion = submitting.preview(by, description, uploaded=uploaded)
    ads = [overlaid(expansion.cluster_ad, own) for own in islice(expansion.jobs, SHOWN)]
    commands = [as_typed(words_of(lowered(ad))) for ad in ads]
    resource = classads.attribute("GridResource", lowered(ads[0]))
    return Preview(
        expansion.count, commands, expansion.warnings, why.preview(ads[0], by), str(resource or "")
    )


def words_of(ad: Mapping[str, str]) -> list[str]:
    """The job's program and its arguments."""
    program, *arguments = (classads.attribute(name, ad) for name in ("Cmd", "Args", "Arguments"))
    old, new = (text if isinstance(text, str) else None for text in arguments)
    return [display(program), *job_arguments(old, new)]


def as_typed(words: list[str]) -> str:
    """A script for the shell is shown bare, since quoting it once more makes it unreadable."""
    return words[2] if words[:2] == ["/bin/sh", "-c"] and len(words) == 3 else shlex.join(words)
