"""The rules that give a job its attributes.

A rule reads commands and returns attributes. It never reads another rule's result, so it needs to run again
for a later job only if one of the commands that it read varies.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from caraway.language.submit.commands import (
    basics,
    checkpoints,
    containers,
    credentials,
    custom,
    environment_file,
    files,
    grid,
    policy,
    process,
    requirements,
    resources,
    url_transfers,
)
from caraway.language.submit.job import Job
from caraway.language.values import Ad

Rule = Callable[[Job], Ad]

_RULES: tuple[Rule, ...] = (
    basics.universe,
    basics.refusals,
    containers.attributes,
    grid.attributes,
    basics.status,
    basics.accounting,
    basics.concurrency_limits,
    basics.notification,
    files.program,
    files.sizes,
    partial(files.stream, "input", "In"),
    partial(files.stream, "output", "Out"),
    partial(files.stream, "error", "Err"),
    files.logs,
    files.transfer,
    url_transfers.attributes,
    credentials.attributes,
    checkpoints.attributes,
    process.arguments,
    process.environment,
    environment_file.attributes,
    process.signals,
    resources.requests,
    resources.gpus,
    resources.retries,
    policy.retries,
    policy.deferral,
    requirements.requirements,
)


def rules(job: Job) -> Iterator[Rule]:
    """The rules for the current queue statement. A later one's attributes override an earlier one's."""
    yield basics.defaults
    for command in job.given:
        if command in basics.PLAIN_COMMANDS:
            yield partial(basics.plain, command)
    yield from _RULES
    for key in job.custom:
        if key.startswith("my."):
            yield from custom.rule(job, key)
