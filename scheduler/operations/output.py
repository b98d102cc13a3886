"""A job's streams and files, wherever they are: on its machine, in the spool, or at the user's."""

from __future__ import annotations

import errno
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from caraway.errors import BadInput, Conflict, NotFound
from caraway.protocol import (
    STREAMS,
    Answer,
    Delivery,
    Destination,
    ListFiles,
    ReadFile,
    ReadRun,
    Route,
    Source,
)
from caraway.transfer import reader
from caraway.transfer.bundles import Entry, Item, Kind
from caraway.transfer.writer import remapped
from scheduler.accounts import access
from scheduler.execution import user_logs
from scheduler.execution.run_spec import file_plan
from scheduler.files import agent_requests, spool
from scheduler.files.plans import FilePlan
from scheduler.jobs.run_details import with_places
from scheduler.models import Job, Machine, Run, Submission, User
from scheduler.remote import sources

LONGEST_READ = 8 << 20


@dataclass(frozen=True)
class Piece:
    data: bytes = b""
    offset: int = 0
    size: int = 0
    """Of the whole, so far."""
    live: bool = False
    """It comes from a run that is still going."""
    note: str = ""
    """Why there is nothing to read."""


def read(by: User, job: Job, stream: str, offset: int = 0, length: int = 65536) -> Piece:
    """Bytes of the latest run's stream. A negative offset counts from the end. It may wait for a machine."""
    access.require_control(by, job)
    if stream not in STREAMS:
        raise NotFound(f"A job's streams are {' and '.join(STREAMS)}.")
    length = min(length, LONGEST_READ)
    run = _latest_run(job)
    if not (plan := _plan(job, run)):
        return Piece(note=sources.of_job(job).no_output_note)
    if plan.route is not Route.KEPT and not plan.stream_name(stream):
        command = "output" if stream == "stdout" else "error"
        return Piece(note=f"It is not kept: the submit description has no {command} = FILE line.")
    if run and run.ended_at is None:
        request = ReadRun(run=run.id, stream=stream, offset=offset, length=length)
        answer, data = agent_requests.ask(run.machine, job.owner, request)
        if answer.errno != errno.ESRCH:  # the run has just ended, and its files have landed
            return _piece(answer, data, offset, live=True)
    return _read_landed(job, plan, _stream_place(job, plan, stream), offset, length)


def stream(
    by: User, job: Job, name: str, offset: int = 0, length: int | None = None
) -> tuple[Piece, int, Iterator[bytes]]:
    """As `read`, at any length: the first piece, the number of bytes in all, and those bytes."""
    first = read(by, job, name, offset, LONGEST_READ if length is None else length)
    size = min(first.size - first.offset, first.size if length is None else length)
    return first, size, _Continued(first, size, partial(read, by, job, name))


class _Continued(Iterator[bytes]):
    """Not a generator, which could not go on after a read that was postponed (see scheduler/waits.py)."""

    def __init__(self, first: Piece, size: int, read_at: Callable[[int, int], Piece]) -> None:
        self._first, self._read_at = first.data, read_at
        self._offset, self._end = first.offset, first.offset + (size if first.data else 0)

    def __next__(self) -> bytes:
        if self._offset >= self._end:
            raise StopIteration
        data = self._first or self._read_at(self._offset, min(self._end - self._offset, LONGEST_READ)).data
        if not data:
            raise StopIteration
        self._first, self._offset = b"", self._offset + len(data)
        return data


def read_running(by: User, job: Job, name: str, offset: int = 0, length: int = 65536) -> Piece:
    """A piece of a file that a running job is to send back. Raises Conflict if the job is not running."""
    access.require_control(by, job)
    if not (run := _latest_run(job)) or run.ended_at is not None:
        raise Conflict(f"Job {job.label} is not running.")
    if name not in [source.path for source in file_plan(run).outputs() or ()]:
        raise NotFound(f"{name[:200]!r} is not among the job's transfer_output_files.")
    request = ReadRun(run=run.id, path=name, offset=offset, length=min(length, LONGEST_READ))
    return _piece(*agent_requests.ask(run.machine, job.owner, request), offset, live=True)


def listing(by: User, job: Job) -> dict[str, int]:
    """The size of each file that the job has produced. In a user's folder, only those that it names count."""
    access.require_control(by, job)
    if not (plan := _plan(job, _latest_run(job))):
        return {}
    return {name: size for name, (_, size) in sorted(_files(job, plan).items())}


def contents(by: User, job: Job, name: str) -> tuple[int, Iterator[bytes]]:
    """The size and the bytes of a file in the job's `listing`."""
    access.require_control(by, job)
    plan = _plan(job, _latest_run(job))
    if not plan or name not in (files := _files(job, plan)):
        raise NotFound(f"Job {job.label} has no file named {name[:200]!r}.")
    place, size = files[name]
    first = _read_landed(job, plan, place, 0, min(size, LONGEST_READ))
    if first.note:
        raise NotFound(first.note)
    size = min(size, first.size)
    return size, _Continued(first, size, partial(_read_landed, job, plan, place))


def in_spool(by: User, job: Job) -> dict[str, str]:
    """Where the spool has each file of the job's `listing`. An empty stdout or stderr is left out."""
    access.require_control(by, job)
    plan = _plan(job, _latest_run(job))
    if not plan or plan.route is not Route.KEPT:
        return {}
    files = _files(job, plan).items()
    return {name: place for name, (place, size) in files if size or name not in STREAMS}


def kept(by: User, job: Job) -> tuple[Delivery, int, Iterator[Item]]:
    """Where condor_transfer_data is to put the outputs that the spool holds, their size, and the outputs."""
    access.require_control(by, job)
    plan = _plan(job, _latest_run(job))
    if not plan or job.run_id:
        raise Conflict(f"Job {job.label} has not finished a run yet.")
    if plan.route is not Route.KEPT:
        raise BadInput(f"Job {job.label} was not spooled: its outputs went straight to its folder.")
    if gone := why_gone(job.submission):  # or a missing stream would empty the copy that was fetched before
        raise NotFound(gone)
    folder, destination = spool.outputs_folder(job), plan.destination()
    destination.streams = {
        stream: name for stream, name in destination.streams.items() if plan.stream_name(stream)
    }
    if by.id == job.owner_id:
        logs, events = user_logs.whole_story(job)
        delivery = Delivery(destination=destination, logs=logs, events=events)
    else:  # the owner's paths must not be written with another user's rights
        streams = {stream: stream for stream in destination.streams}
        delivery = Delivery(destination=Destination(folder=job.label, streams=streams))

    def items() -> Iterator[Item]:
        if (folder / "files").exists():
            yield from reader.opened(reader.walk(Source("files", ""), str(folder / "files")))
        for stream in destination.streams:
            if not (folder / stream).exists():
                yield Entry(Kind.STREAM, stream.encode()), ()
                continue
            for entry, pieces in reader.opened(reader.walk(Source(stream, stream), str(folder / stream))):
                yield Entry(Kind.STREAM, entry.raw_name, entry.size), pieces

    return delivery, sum(spool.listing(folder).values()), items()


def events_alone(by: User, job: Job) -> Delivery:
    """For the log of a spooled job that has no outputs to fetch."""
    access.require_control(by, job)
    logs, events = user_logs.whole_story(job) if by.id == job.owner_id else ([], "")
    return Delivery(destination=Destination(folder=""), logs=logs, events=events)


def why_gone(submission: Submission) -> str:
    """Empty while the spool has the submission's files."""
    if submission.finished_at is None:  # a DAG that is retried makes new ones
        return ""
    if spool.has_expired(submission.finished_at):
        return f"The files of submission {submission.id} have expired from the spool."
    if submission.files_deleted:
        return f"The files of submission {submission.id} were deleted from the spool."
    return ""


def left_behind(by: User, job: Job) -> list[str]:
    """New files that the job's latest run did not send back. More than MOST_LEFT_BEHIND means many."""
    access.require_control(by, job)
    run = _latest_run(job)
    return run.left_behind.splitlines() if run else []


def came_back(job: Job) -> bool:
    """Whether it is a grid job whose outputs a remote schedd has sent back."""
    resource = job.cluster.lowered_ad.get("gridresource", "")
    return job.completions > 0 and sources.of_job(job).has_files and resource.startswith('"condor ')


def _plan(job: Job, run: Run | None) -> FilePlan | None:
    return file_plan(run) if run else FilePlan(job) if came_back(job) else None


def _latest_run(job: Job) -> Run | None:
    for run in with_places(list(Run.objects.exclude_prefetched().filter(job=job.id).order_by("-id")[:1])):
        run.job = job
        return run
    return None


def _stream_place(job: Job, plan: FilePlan, stream: str) -> str:
    stream = plan.merged(stream)
    if plan.route is Route.KEPT:
        return str(spool.outputs_folder(job) / stream)
    destination = plan.destination()
    folder = destination.folder if stream in destination.streams else plan.folder
    return posixpath.join(folder, plan.stream_name(stream))


def _files(job: Job, plan: FilePlan) -> dict[str, tuple[str, int]]:
    """The place and the size of each, by the name that the user knows it by."""
    destination = plan.destination()
    if plan.route is Route.KEPT:
        folder, files = spool.outputs_folder(job), {}
        for name, size in spool.listing(folder / "files").items():
            files[_label(remapped(name, destination.remaps))] = str(folder / "files" / name), size
        for stream, name in destination.streams.items():
            if (path := Path(_stream_place(job, plan, stream))).exists():
                is_taken = name in files and not plan.stream_name(stream)
                files[f"_condor_{stream}" if is_taken else _label(name)] = str(path), path.stat().st_size
        return files
    paths = [_stream_place(job, plan, stream) for stream in STREAMS if plan.stream_name(stream)]
    named = [source.name for source in plan.outputs() or () if source.name] or destination.remaps
    paths += [posixpath.join(destination.folder, remapped(name, destination.remaps)) for name in named]
    found = (
        agent_requests.ask(_access_point(job), job.owner, ListFiles(paths=paths))[0].files if paths else {}
    )
    inside = posixpath.join(destination.folder, "")
    return {_label(path.removeprefix(inside)): (path, size) for path, size in found.items()}


def _label(path: str) -> str:
    """Fit for an address."""
    return posixpath.normpath(f"/{path}").lstrip("/").encode(errors="replace").decode()


def _access_point(job: Job) -> Machine:
    return Machine.objects.get(id=job.cluster.access_point_id or 0)


def _read_landed(job: Job, plan: FilePlan, place: str, offset: int, length: int) -> Piece:
    if plan.route is not Route.KEPT:
        request = ReadFile(path=place, offset=offset, length=length)
        return _piece(*agent_requests.ask(_access_point(job), job.owner, request, as_of=job.state), offset)
    try:
        data, size = reader.read_range(place, offset, length)
    except FileNotFoundError:
        return Piece(note=why_gone(job.submission))
    return Piece(data, reader.start_of(offset, size), size)


def _piece(answer: Answer, data: bytes, offset: int, live: bool = False) -> Piece:
    note = answer.error and f"{answer.error[0].upper()}{answer.error[1:]}."
    return Piece(data, reader.start_of(offset, answer.size), answer.size, live, note)
