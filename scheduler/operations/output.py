"""Reading a job's output: on its machine, in the spool, or in its folder on an access point."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from caraway.errors import BadInput, Conflict, NotFound
from caraway.language import urls
from caraway.protocol import STREAMS, Answer, Delivery, Destination, ReadFile, ReadRun, Route, Source
from caraway.transfer import reader
from caraway.transfer.bundles import Entry, Item, Kind
from scheduler.accounts import access
from scheduler.execution import user_logs
from scheduler.execution.run_spec import file_plan
from scheduler.files import agent_requests, output_files, spool
from scheduler.files.output_files import OutputFile
from scheduler.files.plans import FilePlan
from scheduler.jobs.run_details import with_slots
from scheduler.models import Job, Machine, Run, Submission, User
from scheduler.remote import sources

LONGEST_READ = 8 << 20  # bytes


@dataclass(frozen=True)
class Piece:
    """A range of bytes from a stream or a file."""

    data: bytes = b""
    offset: int = 0
    size: int = 0
    """The size of the whole stream or file, so far."""
    live: bool = False
    """Whether it was read from a run that has not ended."""
    note: str = ""
    """Why there is nothing to read."""
    run: int = 0
    """The run that wrote the stream. 0 if none did, or if each run adds to it."""


def read(by: User, job: Job, stream: str, offset: int = 0, length: int = 65536) -> Piece:
    """Bytes of the latest run's stream. A negative offset counts from the end. It may wait for a machine."""
    access.require_control(by, job)
    if stream not in STREAMS:
        raise NotFound(f"A job's streams are {' and '.join(STREAMS)}.")
    length = min(length, LONGEST_READ)
    run = _latest_run(job)
    plan = _plan(job, run)
    if not plan:
        return Piece(note=sources.of_job(job).no_output_note)
    url = plan.stream_url(stream) if plan.route is not Route.KEPT else ""
    if plan.route is not Route.KEPT and not (url or plan.stream_name(stream)):
        command = "output" if stream == "stdout" else "error"
        return Piece(note=f"It is not kept: the submit description has no {command} = FILE line.")
    if run and run.ended_at is None:
        request = ReadRun(run=run.id, stream=stream, offset=offset, length=length)
        answer, data = agent_requests.ask(run.machine, job.owner, request)
        if answer.errno != errno.ESRCH:  # ESRCH: the run has just ended, and its files are delivered
            return _of_run(_piece(answer, data, offset, live=True), plan, run)
    if url:
        return Piece(note=f"It goes to {urls.redacted(url)}.")
    machine = None if plan.route is Route.KEPT else output_files.access_point(job)
    piece = _read_delivered(job, machine, output_files.stream_path(plan, stream), offset, length)
    if run and run.started_at is None:
        run = Run.objects.filter(job=job.id, started_at__isnull=False).order_by("id").last()
    return _of_run(piece, plan, run)


def _of_run(piece: Piece, plan: FilePlan, run: Run | None) -> Piece:
    return replace(piece, run=run.id) if run and not plan.keeps_streams else piece


def stream(
    by: User, job: Job, name: str, offset: int = 0, length: int | None = None
) -> tuple[Piece, int, Iterator[bytes]]:
    """Like `read`, at any length. Returns the first piece, the total size, and all the bytes."""
    first = read(by, job, name, offset, LONGEST_READ if length is None else length)
    size = min(first.size - first.offset, first.size if length is None else length)
    return first, size, _Remainder(first, size, partial(read, by, job, name))


class _Remainder(Iterator[bytes]):
    """The bytes of a first piece, and then of further reads until `size` bytes have been given.

    A generator would not do: it cannot be resumed after a read is postponed (see `scheduler.waits`).
    """

    def __init__(self, first: Piece, size: int, read_at: Callable[[int, int], Piece]) -> None:
        self._first = first.data
        self._read_at = read_at
        self._offset = first.offset
        self._end = first.offset + size if first.data else first.offset

    def __next__(self) -> bytes:
        if self._offset >= self._end:
            raise StopIteration
        data = self._first or self._read_at(self._offset, min(self._end - self._offset, LONGEST_READ)).data
        if not data:
            raise StopIteration
        self._first = b""
        self._offset += len(data)
        return data


def read_running(by: User, job: Job, name: str, offset: int = 0, length: int = 65536) -> Piece:
    """A piece of a file that a running job is to send back. Raises Conflict if the job is not running."""
    access.require_control(by, job)
    run = _latest_run(job)
    if not run or run.ended_at is not None:
        raise Conflict(f"Job {job.label} is not running.")
    if name not in [source.path for source in file_plan(run).outputs() or ()]:
        raise NotFound(f"{name[:200]!r} is not among the job's transfer_output_files.")
    request = ReadRun(run=run.id, path=name, offset=offset, length=min(length, LONGEST_READ))
    return _piece(*agent_requests.ask(run.machine, job.owner, request), offset, live=True)


def listing(by: User, job: Job) -> dict[str, OutputFile]:
    """The files that the job's latest run has produced, in order of name. It may wait for a machine."""
    access.require_control(by, job)
    run = _latest_run(job)
    plan = _plan(job, run)
    return dict(sorted(output_files.find(plan, run).items())) if plan else {}


def contents(by: User, job: Job, name: str) -> tuple[int, Iterator[bytes]]:
    """The size and the bytes of a file in the job's `listing`."""
    file = listing(by, job).get(name)
    if not file:
        raise NotFound(f"Job {job.label} has no file named {name[:200]!r}.")
    read_at = partial(_read_delivered, job, file.machine, file.path)
    first = read_at(0, min(file.size, LONGEST_READ))
    if first.note:
        raise NotFound(first.note)
    size = min(file.size, first.size)
    return size, _Remainder(first, size, read_at)


def in_spool(by: User, job: Job) -> dict[str, str]:
    """Where the spool has each file of the job's `listing`. An empty stdout or stderr is left out."""
    access.require_control(by, job)
    plan = _plan(job, _latest_run(job))
    if not plan or plan.route is not Route.KEPT:
        return {}
    files = output_files.in_spool(plan).items()
    return {name: file.path for name, file in files if file.size or name not in STREAMS}


def spooled_outputs(by: User, job: Job) -> tuple[Delivery, int, Iterator[Item]]:
    """A spooled job's outputs for condor_transfer_data: where to put them, their size, and the files."""
    access.require_control(by, job)
    plan = _plan(job, _latest_run(job))
    if not plan or job.run_id:
        raise Conflict(f"Job {job.label} has not finished a run yet.")
    if plan.route is not Route.KEPT:
        raise BadInput(f"Job {job.label} was not spooled: its outputs went straight to its folder.")
    # Expired streams must not be sent as empty, which would overwrite a copy that was fetched earlier
    if gone := why_gone(job.submission):
        raise NotFound(gone)
    folder = spool.outputs_folder(job)
    destination = plan.destination()
    destination.streams = {
        stream: name for stream, name in destination.streams.items() if plan.stream_name(stream)
    }
    if by.id == job.owner_id:
        logs, events = user_logs.whole_log(job)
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


def log_only_delivery(by: User, job: Job) -> Delivery:
    """A delivery of only the user log, for a spooled job that has no outputs to fetch."""
    access.require_control(by, job)
    logs, events = user_logs.whole_log(job) if by.id == job.owner_id else ([], "")
    return Delivery(destination=Destination(folder=""), logs=logs, events=events)


def why_gone(submission: Submission) -> str:
    """Why the submission's files are missing from the spool. Empty if they are still there."""
    if submission.finished_at is None:  # it may be a retried DAG, which makes new files
        return ""
    if spool.has_expired(submission.finished_at):
        return f"The files of submission {submission.id} have expired from the spool."
    if submission.files_deleted:
        return f"The files of submission {submission.id} were deleted from the spool."
    return ""


def left_behind(by: User, job: Job) -> list[str]:
    """New files that the job's latest run did not send back: at most MOST_LEFT_BEHIND + 1 of them."""
    access.require_control(by, job)
    run = _latest_run(job)
    return run.left_behind.splitlines() if run else []


def destinations(by: User, job: Job) -> list[str]:
    """The URLs that the job's outputs go to, without their secrets."""
    access.require_control(by, job)
    plan = _plan(job, _latest_run(job))
    if not (by_url := plan and plan.url_transfer()):
        return []
    targets = (by_url.destination, *by_url.remaps.values(), *sorted(by_url.streams.values()))
    return list(dict.fromkeys(map(urls.redacted, filter(urls.is_url, targets))))


def has_grid_outputs(job: Job) -> bool:
    """Whether it is a grid job whose outputs a remote schedd has sent back."""
    resource = job.cluster.lowered_ad.get("gridresource", "")
    return job.completions > 0 and sources.of_job(job).has_files and resource.startswith('"condor ')


def _plan(job: Job, run: Run | None) -> FilePlan | None:
    """Where the job's files go, or None if it has produced none."""
    if run:
        return file_plan(run)
    return FilePlan(job) if has_grid_outputs(job) else None


def _latest_run(job: Job) -> Run | None:
    for run in with_slots(list(Run.objects.exclude_prefetched().filter(job=job.id).order_by("-id")[:1])):
        run.job = job
        return run
    return None


def _read_delivered(job: Job, machine: Machine | None, path: str, offset: int, length: int) -> Piece:
    """Read through the machine's agent, or with no machine from the spool."""
    if machine:
        request = ReadFile(path=path, offset=offset, length=length)
        return _piece(*agent_requests.ask(machine, job.owner, request, as_of=job.state), offset)
    try:
        data, size = reader.read_range(path, offset, length)
    except FileNotFoundError:
        return Piece(note=why_gone(job.submission))
    return Piece(data, reader.start_of(offset, size), size)


def _piece(answer: Answer, data: bytes, offset: int, live: bool = False) -> Piece:
    note = answer.error and f"{answer.error[0].upper()}{answer.error[1:]}."
    return Piece(data, reader.start_of(offset, answer.size), answer.size, live, note)
