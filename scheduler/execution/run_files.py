"""The server's part in moving a run's files. A machine reaches only its own open runs and agent requests.

Most calls return a bundle (see caraway/transfer/bundles.py), which is empty if there is only success to
report. When the access point has to read or write the files, a call returns the id of an agent request
instead, and the caller polls `outcome` with that.
"""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import msgspec

from caraway.errors import BadInput, CarawayError, NotFound
from caraway.language import credential_names
from caraway.protocol import STREAMS, Answer, Destination, LandOutputs, Route, Source, SupplyInputs, Transfer
from caraway.transfer import bundles, reader
from caraway.transfer.bundles import Entry, FileError, Item, Kind, Readable
from caraway.transfer.writer import flush, remapped
from scheduler.db import writing
from scheduler.execution.apps import needed_inputs
from scheduler.execution.run_spec import file_plan
from scheduler.files import agent_requests, checkpoints, credentials, space, spool, undelivered
from scheduler.files.image_plan import image_source
from scheduler.files.plans import FilePlan
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import open_ledger
from scheduler.jobs.run_details import with_details
from scheduler.models import AgentRequest, Machine, Run, Upload

Bundle = Iterator[bytes]
LONGEST_ANSWER = 100 << 20

_TRY_AGAIN = errno.EAGAIN  # for a full spool, which is no job's fault: its machine keeps the files
_NOTHING_KEPT = "The spool has no outputs of an earlier run of this job."
_LARGEST_ID = 2**63 - 1


class Gone(CarawayError):
    """The run has ended or is another machine's, or the agent request was given up."""


def open_run(machine: Machine, run_id: int) -> Run:
    """The machine's unended run with that id, with its job and slot. Raises Gone."""
    for run in Run.objects.unended().filter(id=min(run_id, _LARGEST_ID), machine=machine):
        run.machine = machine
        return with_details([run])[0]
    raise Gone(f"This machine has no open run {run_id}.")


def open_agent_request(machine: Machine, agent_request_id: int) -> AgentRequest:
    """The machine's agent request with that id, if it still needs an answer. Raises Gone."""
    pending = AgentRequest.objects.pending(machine.id)
    for agent_request in pending.filter(id=min(agent_request_id, _LARGEST_ID)):
        return agent_request
    raise Gone(f"This machine has no open request {agent_request_id}.")


def _transfer(plan: FilePlan) -> Transfer:
    transfer = plan.transfer()
    if transfer is None or transfer.route is Route.DIRECT:
        raise BadInput("This run's files do not pass through the server.")
    return transfer


def _in_upload(plan: FilePlan, folder: Path, path: str) -> Path:
    """Where a job's path is in its upload's folder. A DAG's node may have its own directory there."""
    return spool.inside(folder, os.path.join(plan.ad.text("DAGNodeDirectory") or "", path))


def _send_to_access_point(run: Run, request: SupplyInputs | LandOutputs) -> int:
    return agent_requests.send(run.job.cluster.access_point_id or 0, run.job.owner, request, run=run)


def inputs(run: Run, known: list[str]) -> Bundle | int:
    """The run's input files, less the contents of those that the agent has cached, which are `known`."""
    plan = file_plan(run)
    transfer = _transfer(plan)
    return _supply(run, plan, needed_inputs(plan, transfer.inputs), known, transfer.most_input_bytes)


def image(run: Run, known: list[str]) -> Bundle | int:
    """The run's container image, unless the agent has cached it."""
    plan = file_plan(run)
    source = image_source(plan)
    if source is None:
        raise BadInput("This run has no image that passes through the server.")
    return _supply(run, plan, [source], known, None)


def latest_credentials(run: Run, known: list[str]) -> Bundle | int:
    """The run's credentials as they are now, less the contents of those that are `known`."""
    plan = file_plan(run)
    sources = credentials.sources(plan)
    return _supply(run, plan, sources, known, credential_names.MAX_BYTES * len(sources))


def _supply(
    run: Run, plan: FilePlan, sources: list[Source], known: list[str], most_bytes: int | None
) -> Bundle | int:
    if _transfer(plan).route is Route.RELAYED:
        return _send_to_access_point(run, SupplyInputs(sources=sources, known=known, most_bytes=most_bytes))
    return bundles.encode(_from_upload(plan, sources, known, most_bytes))


def uploaded_inputs(plan: FilePlan, transfer: Transfer, known: list[str]) -> Iterator[Item]:
    return _from_upload(plan, transfer.inputs, known, transfer.most_input_bytes)


def _from_upload(
    plan: FilePlan, sources: list[Source], known: list[str], most_bytes: int | None
) -> Iterator[Item]:
    upload = Upload.objects.filter(submission=plan.job.submission_id).first()
    folder = spool.upload_folder(upload.id if upload else 0)

    def locate(path: str) -> str:
        in_spool = _in_upload(plan, folder, path)
        if not os.path.exists(in_spool):
            raise FileError(f"'{path}' is not among the files that were uploaded", errno.ENOENT)
        return str(in_spool)

    return reader.supply(sources, known, most_bytes, locate)


def outputs(run: Run, body: Readable) -> Bundle | int:
    """Take the run's outputs: keep them in the spool, or relay them to the access point."""
    plan = file_plan(run)
    transfer = _transfer(plan)
    try:
        if transfer.route is Route.KEPT:
            keep_outputs(plan, bundles.decode(body), stopping=run.stopping or run.machine.leaving)
            return bundles.encode([])
        return _relay(run, _pieces(body), transfer.destination)
    except (spool.SpoolFull, spool.TooLarge, BadInput) as error:
        return _refuse(body, error)


def _relay(run: Run, bundle: Iterable[bytes], destination: Destination) -> int:
    with _received(bundle) as draft, writing():
        agent_request_id = _send_to_access_point(run, LandOutputs(destination=destination))
        draft.replace(spool.agent_request_file(agent_request_id))
    return agent_request_id


def keep_undelivered(run: Run, body: Readable) -> Bundle:
    """Keep outputs that could not be written to the user's folder: see files/undelivered.py."""
    return _keep_bundle(run, body, undelivered.bundle_of(run.job))


def undelivered_outputs(run: Run) -> Bundle:
    """What `keep_undelivered` kept, for a machine that is to send it to URLs."""
    if undelivered.run_of(run.job) is None:
        raise BadInput(_NOTHING_KEPT)
    return stored(undelivered.bundle_of(run.job))


def redeliver(run: Run, body: Readable) -> Bundle | int:
    """Relay an earlier run's undelivered outputs to the access point, as that run would have."""
    earlier = undelivered.run_of(run.job)
    if earlier is None:
        raise BadInput(_NOTHING_KEPT)
    destination = file_plan(with_details([earlier])[0]).destination()
    try:
        return _relay(run, stored(undelivered.bundle_of(run.job)), destination)
    except spool.SpoolFull as error:
        return _refuse(body, error)


def keep_outputs(plan: FilePlan, items: Iterable[Item], stopping: bool = False) -> None:
    """Store outputs in place of an earlier run's. A stopped run that sends only streams keeps its files."""
    folder = spool.outputs_folder(plan.job)
    streams = {stream: str(folder / stream) for stream in STREAMS}
    rest = iter(items)
    first = list(islice(rest, 1))
    has_files = any(entry.kind is not Kind.STREAM for entry, _ in first)  # files come before streams
    with space.keeping_outputs(plan.job) as allowance:
        if has_files or not stopping:
            shutil.rmtree(folder / "files", ignore_errors=True)
        destination = Destination(folder=str(folder / "files"), streams=streams)
        spool.keep(allowance.items(chain(first, rest)), destination)
    if not plan.ad.text("DAGNodeName"):
        return
    if upload := Upload.objects.filter(submission=plan.job.submission_id).first():
        _share_with_dag(plan, folder, spool.upload_folder(upload.id))


def _share_with_dag(plan: FilePlan, made: Path, shared: Path) -> None:
    """Link a node's outputs into its DAG's upload, where later nodes find them as in a submit folder."""
    destination = plan.destination()
    names = {
        made / "files" / name: remapped(name, destination.remaps) for name in spool.listing(made / "files")
    }
    names |= {made / stream: name for stream in destination.streams if (name := plan.stream_name(stream))}
    for path, name in names.items():
        target = _in_upload(plan, shared, name)
        draft = made / "link"
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            os.link(path, draft)
            draft.replace(target)
        except OSError as error:
            raise BadInput(f"cannot put '{name}' among the DAG's files: {error.strerror}") from None


def outcome(run: Run, agent_request_id: int) -> Bundle | int:
    """The bundle that answers one of the run's agent requests, or its id again while there is no answer."""
    of_run = AgentRequest.objects.filter(run=run).select_related("machine")
    agent_request = of_run.filter(id=agent_request_id).first()
    if agent_request is None:
        raise NotFound(f"Run {run.id} has no request {agent_request_id}.")
    _show_if_access_point_is_away(run, agent_request)
    if agent_request.answer is None:
        return agent_request_id
    answer = msgspec.convert(agent_request.answer, Answer)
    if answer.error:
        bundle = _failure(answer.error, answer.errno)
    elif agent_request.request["type"] == SupplyInputs.__name__:
        bundle = stored(spool.agent_request_file(agent_request_id))
    else:
        bundle = bundles.encode([])
    agent_requests.forget([agent_request_id])
    return bundle


def _show_if_access_point_is_away(run: Run, agent_request: AgentRequest) -> None:
    """A transfer waits for as long as the access point is away. Show that on the job, or clear it."""
    message = f"Cannot transfer a job's files: the access point {agent_request.machine.name} is not connected"
    is_away = agent_request.answer is None and not agent_request.machine.connected
    if is_away != (run.transfer_error == message):
        with open_ledger(run.machine.name) as ledger:
            for job, current in ledger.load_runs(Run.objects.filter(id=run.id)):
                lifecycle.show_transfer_error(ledger, job, current, message if is_away else "")


def take_answer(agent_request: AgentRequest, body: Readable) -> None:
    """Record an agent's answer. The body is a line of JSON, and then the bytes that go with it."""
    try:
        answer = msgspec.json.decode(body.readline(LONGEST_ANSWER), type=Answer)
    except msgspec.DecodeError as error:
        raise BadInput(f"This is not an answer: {error}.") from None
    try:
        with _received(_pieces(body), durable=bool(agent_request.wakes)) as draft:
            draft.replace(spool.agent_request_file(agent_request.id))
    except spool.SpoolFull as error:
        _drain(body)
        answer = Answer(error=str(error), errno=_TRY_AGAIN if agent_request.run_id else errno.ENOSPC)
    agent_requests.record_answer(agent_request, answer)


def save_work(run: Run, body: Readable) -> Bundle:
    """Keep a checkpoint, or the files that an evicted run had made, for the job's next run."""
    return _keep_bundle(run, body, checkpoints.bundle_of(run.job))


def _keep_bundle(run: Run, body: Readable, path: Path) -> Bundle:
    try:
        with (
            space.keeping_outputs(run.job) as allowance,
            _received(allowance.pieces(_pieces(body)), durable=True) as draft,
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            with writing():  # a slow transfer may outlast its run, and must not replace a later run's
                if not Run.objects.unended().filter(id=run.id).exists():
                    raise Gone(f"Run {run.id} has ended.")
                draft.replace(path)
            flush(str(path.parent))
    except (spool.SpoolFull, spool.TooLarge) as error:
        return _refuse(body, error)
    return bundles.encode([])


def saved_work(run: Run) -> Bundle:
    """What `save_work` kept of the job's last run, or an empty bundle."""
    path = checkpoints.bundle_of(run.job)
    return stored(path) if path.exists() else bundles.encode([])


def stored(path: Path) -> Bundle:
    """The bundle in a file, which is opened at once and so may be deleted as soon as this returns."""

    def pieces(file: BinaryIO) -> Bundle:
        with file:
            yield from _pieces(file)

    try:
        return pieces(path.open("rb"))
    except FileNotFoundError:
        raise NotFound("The spool no longer has these files.") from None


def _pieces(stream: Readable) -> Iterator[bytes]:
    return iter(lambda: stream.read(bundles.PIECE_BYTES), b"")


@contextlib.contextmanager
def _received(pieces: Iterable[bytes], durable: bool = False) -> Iterator[Path]:
    """Write the bytes to a draft file, which is deleted unless the block moves it."""
    draft = spool.area(spool.AGENT_REQUESTS) / f"draft-{secrets.token_hex(8)}"
    try:
        spool.write(draft, pieces, durable)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _drain(body: Readable) -> None:
    """Discard the rest of a body, since an agent reads no response until it has sent everything."""
    for _ in _pieces(body):
        pass


def _refuse(body: Readable, error: CarawayError) -> Bundle:
    _drain(body)
    numbers = {spool.SpoolFull: _TRY_AGAIN, spool.TooLarge: errno.EDQUOT}
    return _failure(str(error), numbers.get(type(error), errno.EINVAL))


def _failure(text: str, number: int) -> Bundle:
    return bundles.encode([(Entry(Kind.FAILED, mode=number, text=text), ())])
