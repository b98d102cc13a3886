"""Reading a job's output: on its machine, in the spool, or in its folder on an access point."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from caraway.errors import BadInput, Conflict, NotFound
from caraway.language import urls
from caraway.protocol import STREAMS, Delivery, Destination, Route, Source
from caraway.protocol.reads import Read
from caraway.transfer import reader
from caraway.transfer.bundles import Entry, Item, Kind
from scheduler.accounts import access
from scheduler.execution import user_logs
from scheduler.execution.run_spec import file_plan
from scheduler.files import output_files, places, spool
from scheduler.files.output_files import OutputFile
from scheduler.files.places import Download, Piece, Place
from scheduler.files.plans import FilePlan
from scheduler.jobs.run_details import with_slots
from scheduler.models import Job, Machine, Run, Submission, User
from scheduler.remote import sources


def place_of_stream(by: User, job: Job, stream: str) -> Place:
    """Where to read the latest run's stream."""
    access.require_control(by, job)
    if stream not in STREAMS:
        raise NotFound(f"A job's streams are {' and '.join(STREAMS)}.")
    run = _latest_run(job)
    plan = _plan(job, run)
    if not plan:
        return Place(note=sources.of_job(job).no_output_note)
    url = plan.stream_url(stream) if plan.route is not Route.KEPT else ""
    if plan.route is not Route.KEPT and not (url or plan.stream_name(stream)):
        command = "output" if stream == "stdout" else "error"
        return Place(note=f"It is not kept: the submit description has no {command} = FILE line.")
    if url:
        delivered = Place(note=f"It goes to {urls.redacted(url)}.")
    else:
        machine = None if plan.route is Route.KEPT else output_files.access_point(job)
        delivered = _delivered(job, machine, output_files.stream_path(plan, stream))
    if run and run.ended_at is None:
        writer = 0 if plan.keeps_streams else run.id
        live = _in_run(run, Read(run=run.id, stream=stream))
        return replace(live, run=writer, afterwards=replace(delivered, run=writer, as_of=None))
    if run and run.started_at is None:
        run = Run.objects.filter(job=job.id, started_at__isnull=False).order_by("id").last()
    writer = run.id if run and not (url or plan.keeps_streams) else 0
    return replace(delivered, run=writer, as_of=(job.state, run and run.id))


def read(by: User, job: Job, stream: str, offset: int = 0, length: int = 65536) -> Piece:
    """Bytes of the latest run's stream. A negative offset counts from the end. It may wait for a machine."""
    return places.read(place_of_stream(by, job, stream), offset, length)


def place_of_running_file(by: User, job: Job, name: str) -> Place:
    """Where to read a file that a running job is to send back. Raises Conflict if the job is not running."""
    access.require_control(by, job)
    run = _latest_run(job)
    if not run or run.ended_at is not None:
        raise Conflict(f"Job {job.label} is not running.")
    if name not in [source.path for source in file_plan(run).outputs() or ()]:
        raise NotFound(f"{name[:200]!r} is not among the job's transfer_output_files.")
    return _in_run(run, Read(run=run.id, path=name))


def listing(by: User, job: Job) -> dict[str, OutputFile]:
    """The files that the job's latest run has produced, in order of name. It may wait for a machine."""
    access.require_control(by, job)
    run = _latest_run(job)
    plan = _plan(job, run)
    return dict(sorted(output_files.find(plan, run).items())) if plan else {}


def contents(by: User, job: Job, name: str) -> Download:
    """A file in the job's `listing`."""
    file = listing(by, job).get(name)
    if not file:
        raise NotFound(f"Job {job.label} has no file named {name[:200]!r}.")
    found = places.download(_delivered(job, file.machine, file.path), 0, file.size)
    if found.first.note:
        raise NotFound(found.first.note)
    return found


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


def _in_run(run: Run, request: Read) -> Place:
    return Place(run.machine, request, run.job.owner_id, has_started=run.started_at is not None)


def _delivered(job: Job, machine: Machine | None, path: str) -> Place:
    """A path on that machine, or with no machine in the spool."""
    if machine:
        return Place(machine, Read(account=job.owner.unix_account or None, path=path), job.owner_id)
    return Place(spool_path=path, note=why_gone(job.submission))
