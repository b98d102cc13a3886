"""What tells the jobs of a sweep apart: the parts of their commands that differ, or else another setting."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, takewhile
from operator import itemgetter
from typing import NamedTuple

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.arguments import job_arguments
from caraway.language.submit.commands.custom import USUAL_SPELLINGS
from caraway.language.values import Value, display
from scheduler import db
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import with_clusters
from scheduler.models import Cluster, Job
from scheduler.models.jobs import job_key
from scheduler.submit.previews import as_typed

COMMAND_ATTRIBUTES = ("Cmd", "Args", "Arguments")
LONGEST_COMPARED = 2000  # characters of a command or a setting
_TOKEN = re.compile(r"[^\s/']+[\s/']*|[\s/']+")  # a word, or one step of a path
_OPTION = re.compile(r"--?[^\W\d][\w-]*\s+['/]*")
# Where a queue variable goes if not in the command, the most telling first, each with its submit command
_SETTINGS = {
    "In": "input",
    "TransferInput": "transfer_input_files",
    "Iwd": "initialdir",
    "Environment": "environment",
    "Env": "environment",
    "Out": "output",
    "RequestCpus": "request_cpus",
    "RequestMemory": "request_memory",
    "RequestGPUs": "request_gpus",
}


class Part(NamedTuple):
    text: str
    differs: bool


@dataclass(frozen=True)
class Comparison:
    """One job beside the others of its submission that run the same program."""

    command: list[Part]
    node: str
    """The name of its DAG node, if it has one."""
    attribute: str = ""
    """If their commands are all the same, an attribute that is not."""
    value: Sequence[Part] = ()

    @property
    def setting(self) -> str:
        return setting_of(self.attribute)

    @property
    def differences(self) -> list[str]:
        return [part.text for part in (*self.command, *self.value) if part.differs]


def setting_of(attribute: str) -> str:
    """The attribute, as a submit file names it."""
    return _SETTINGS.get(attribute, attribute)


def command_from(program: Value, old_arguments: Value, new_arguments: Value) -> str:
    """A job's command as a user would type it, from the values of COMMAND_ATTRIBUTES."""
    old = old_arguments if isinstance(old_arguments, str) else ""
    new = new_arguments if isinstance(new_arguments, str) else ""
    if not program or not isinstance(program, str):
        return new or old
    with suppress(BadInput):  # an edit may have left the arguments' quotes unbalanced
        return as_typed([program, *job_arguments(old, new)])
    return f"{program} {new or old}"


def command(ad: Mapping[str, str]) -> str:
    return command_from(*(classads.attribute(name, ad) for name in COMMAND_ATTRIBUTES))


def shortened(text: str, length: int, mark: str = "\N{HORIZONTAL ELLIPSIS}") -> str:
    """The text without its middle, if it is too long. What tells two texts apart is often at the end."""
    half = (length - len(mark)) // 2
    return text if len(text) <= length else f"{text[:half]}{mark}{text[-half:]}"


def compare(jobs: Sequence[Job]) -> dict[int, Comparison]:
    """A Comparison for each of the jobs, by its key. Each job must have its cluster loaded."""
    sweeps = defaultdict[tuple[int, Value], list[Job]](list)
    for job in jobs:
        sweeps[job.submission_id, JobAd(job).value("Cmd")].append(job)
    return {
        job.id: comparison
        for sweep in sweeps.values()
        for job, comparison in zip(sweep, _compare_sweep(sweep), strict=False)
    }


def telling_attributes(cluster_ids: Collection[int]) -> dict[int, str]:
    """For each cluster whose first and last jobs have one command, an attribute that tells them apart."""
    sizes = Cluster.objects.filter(id__in=db.listed(cluster_ids), size__gt=1).values_list("id", "size")
    last_keys = [job_key(cluster_id, size - 1) for cluster_id, size in sizes]
    last_jobs = with_clusters(Job.objects.filter(id__in=db.listed(last_keys))) if last_keys else []
    found = {job.cluster_id: _compare_sweep([job])[0].attribute for job in last_jobs}
    return {cluster_id: attribute for cluster_id, attribute in found.items() if attribute}


def _compare_sweep(jobs: list[Job]) -> list[Comparison]:
    """The cluster's own ad is compared too, after the jobs, so that a job which is alone has a sibling."""
    ads: list[Mapping[str, str]] = [*map(JobAd, jobs), jobs[0].cluster.lowered_ad]
    nodes = [_shown("DAGNodeName", ad) for ad in ads]
    commands = split([command(ad) for ad in ads])
    if not any(nodes) and not any(part.differs for parts in commands for part in parts):
        for attribute in _attributes_that_vary(jobs):
            texts = [_shown(attribute, ad) for ad in ads]
            if len(set(texts)) > 1:
                return [Comparison(commands[0], "", attribute, parts) for parts in split(texts)]
    return list(map(Comparison, commands, nodes))


def _shown(attribute: str, ad: Mapping[str, str]) -> str:
    value = classads.attribute(attribute, ad)
    return "" if value is None else display(value)


def _attributes_that_vary(jobs: list[Job]) -> list[str]:
    """Those in which some job departs from its cluster: the user's own first, and then those of _SETTINGS."""
    own = {name for job in jobs for name in job.attributes}
    as_submitted = jobs[0].cluster.lowered_ad.keys() - USUAL_SPELLINGS.keys()
    custom = [name for name in sorted(own) if name.lower() in as_submitted and not jobs[0].is_mirrored]
    return [*custom, *(name for name in _SETTINGS if name in own)]


def split(texts: Sequence[str]) -> list[list[Part]]:
    """Cut each text into the parts that all of them share, and those in which they differ."""
    rows = [_TOKEN.findall(shortened(text, LONGEST_COMPARED)) for text in texts]
    # One value may need quotes that the others do not, which is no difference in the words around it
    bare = [[token.rstrip(" '/") for token in tokens] for tokens in rows]
    if len(set(map(len, rows))) == 1:
        differing = [len(set(column)) > 1 for column in zip(*bare, strict=True)]
        return [_parts(tokens, differing) for tokens in rows]
    first = _shared_start(bare)
    last = _shared_start([tokens[first:][::-1] for tokens in bare])
    return [
        _parts(tokens, [first <= at < len(tokens) - last for at in range(len(tokens))]) for tokens in rows
    ]


def _shared_start(rows: list[list[str]]) -> int:
    """How many tokens all the rows begin with."""
    columns = zip(*rows, strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))


def _parts(tokens: list[str], differing: list[bool]) -> list[Part]:
    """Join neighbouring tokens of one kind. An option goes with its value, which says little alone."""
    marks = [
        differs or (next_differs and bool(_OPTION.fullmatch(token)))
        for token, differs, next_differs in zip(tokens, differing, [*differing[1:], False], strict=False)
    ]
    runs = groupby(zip(tokens, marks, strict=True), key=itemgetter(1))
    return [Part("".join(token for token, _ in run), differs) for differs, run in runs]
