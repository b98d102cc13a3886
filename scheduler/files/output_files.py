"""Finding the files that a job has produced: in the spool, or through an agent in its owner's folder."""

from __future__ import annotations

import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from caraway.protocol import LANDED_LENGTH, STREAMS, Route
from caraway.protocol.reads import ListChanged, ListFiles
from caraway.transfer.url_targets import url_for
from caraway.transfer.writer import remapped
from scheduler.files import agent_requests, reads, spool
from scheduler.files.plans import FilePlan
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import with_clusters
from scheduler.models import Job, Machine, Run

CLOCK_SLACK_SECONDS = 0.25  # between the server's times of a run, and those of the files that it wrote
SIBLINGS_READ = 100  # on each side of a job, to tell their files from its own
_NAMING_STREAMS = ("Out", "Err")
_NAMING_FILES = (*_NAMING_STREAMS, "TransferOutput", "Args", "Arguments")
_NOT_OUTPUTS = ("Cmd", "In", "UserLog", "DAGManNodesLog")


class OutputFile(NamedTuple):
    path: str
    size: int
    machine: Machine | None = None
    """The machine whose agent reads it. None: it is in the spool."""
    certain: bool = True
    """False if all that is known is that it was written in the job's folder while the job ran."""


def find(plan: FilePlan, run: Run | None) -> dict[str, OutputFile]:
    """Each output of the run, by the name that the user knows it by. It may wait for a machine."""
    if plan.route is Route.KEPT:
        files = in_spool(plan)
        if run and plan.directory:
            with suppress(agent_requests.MachineAway):  # what the spool has can be had without the machine
                return _changed(plan, run, run.machine, plan.directory) | files
        return files
    machine = access_point(plan.job)
    landed = run.landed if run else ""
    files = _named(plan, machine, landed.splitlines())
    if run and (plan.route is None or len(landed) >= LANDED_LENGTH):
        return _changed(plan, run, machine, plan.directory or plan.destination().folder) | files
    return files


def access_point(job: Job) -> Machine:
    return Machine.objects.get(id=job.cluster.access_point_id or 0)


def stream_path(plan: FilePlan, stream: str) -> str:
    """Where a stream is once its run has ended: in the spool, or on the access point."""
    stream = plan.merged(stream)
    if plan.route is Route.KEPT:
        return str(spool.outputs_folder(plan.job) / stream)
    destination = plan.destination()
    folder = destination.folder if stream in destination.streams else plan.folder
    return posixpath.join(folder, plan.stream_name(stream))


def in_spool(plan: FilePlan) -> dict[str, OutputFile]:
    destination = plan.destination()
    folder = spool.outputs_folder(plan.job) / "files"
    files = {}
    for name, size in spool.listing(folder).items():
        files[_url_safe(remapped(name, destination.remaps))] = OutputFile(str(folder / name), size)
    for stream, name in destination.streams.items():
        path = Path(stream_path(plan, stream))
        if path.exists():
            is_taken = name in files and not plan.stream_name(stream)  # by a file that is named `stdout`
            shown = f"_condor_{stream}" if is_taken else _url_safe(name)
            files[shown] = OutputFile(str(path), path.stat().st_size)
    return files


def _named(plan: FilePlan, machine: Machine, landed: list[str]) -> dict[str, OutputFile]:
    """The streams and outputs that the job's ad names, and those that its run is known to have sent."""
    destination = plan.destination()
    paths = [stream_path(plan, stream) for stream in STREAMS if plan.stream_name(stream)]
    listed = [source.name for source in plan.outputs() or () if source.name]
    by_url = plan.url_transfer()
    for name in dict.fromkeys([*listed, *landed]) or destination.remaps:
        if not (by_url and url_for(by_url, name)):
            paths.append(posixpath.join(destination.folder, remapped(name, destination.remaps)))
    if not paths:
        return {}
    sizes = reads.sizes(machine, plan.job.owner, ListFiles(paths=paths))
    return {
        _name_in(destination.folder, path): OutputFile(path, size, machine) for path, size in sizes.items()
    }


def _changed(plan: FilePlan, run: Run, machine: Machine, folder: str) -> dict[str, OutputFile]:
    """The files that were written in the folder during the run, but for those known to be something else.

    Nothing records which files a program writes in place, and looking when it ends would slow every job.
    """
    if run.started_at is None or run.ended_at is None:
        return {}
    since = max(min(run.created_at, run.started_at) - CLOCK_SLACK_SECONDS, plan.job.queued_at)
    request = ListChanged(folder=folder, since=since, until=run.ended_at + CLOCK_SLACK_SECONDS)
    sizes = reads.sizes(machine, plan.job.owner, request)
    if not sizes:
        return {}
    others = _paths_of_siblings(plan.job, run.ended_at) - _paths_in(plan.ad, _NAMING_FILES)
    others |= _paths_in(plan.ad, _NOT_OUTPUTS)
    return {
        _name_in(folder, path): OutputFile(path, size, machine, certain=False)
        for path, size in sizes.items()
        if posixpath.normpath(path) not in others
    }


def _paths_of_siblings(job: Job, ended_at: float) -> set[str]:
    """The files that they name. One queued after the job ended, as a DAG's child is, may name its outputs."""
    siblings = Job.objects.filter(submission=job.submission_id)
    earlier = siblings.filter(id__lt=job.id).order_by("-id")[:SIBLINGS_READ]
    later = siblings.filter(id__gt=job.id).order_by("id")[:SIBLINGS_READ]
    paths: set[str] = set()
    for sibling in with_clusters([*earlier, *later]):
        attributes = _NAMING_FILES if sibling.queued_at < ended_at else _NAMING_STREAMS
        paths |= _paths_in(JobAd(sibling), attributes)
    return paths


def _paths_in(ad: JobAd, attributes: tuple[str, ...]) -> set[str]:
    """These attributes' values, and each word of them, taken as paths in the job's folder."""
    folder = ad.text("Iwd") or ""
    texts = [text for name in attributes if (text := ad.text(name))]
    words = re.findall(r"""[^\s'",=<>;]+""", " ".join(texts))
    return {posixpath.normpath(posixpath.join(folder, path)) for path in (*texts, *words)}


def _name_in(folder: str, path: str) -> str:
    return _url_safe(path.removeprefix(posixpath.join(folder, "")))


def _url_safe(path: str) -> str:
    """The path with no leading slash, `..` or undecodable bytes, so that it can be part of a URL."""
    return posixpath.normpath(f"/{path}").lstrip("/").encode(errors="replace").decode()
