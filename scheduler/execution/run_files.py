"""The server's part in moving a run's files. A machine reaches only its own open runs, and its own agent requests.

Each call gives a bundle, which is empty where there is only success to tell, or else the id of an agent request that
the access point has been sent. `outcome` gives that agent request's bundle in time.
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
from caraway.protocol import STREAMS, Answer, Destination, LandOutputs, Route, SupplyInputs, Transfer
from caraway.transfer import bundles, reader
from caraway.transfer.bundles import Entry, FileTrouble, Item, Kind, Readable
from caraway.transfer.writer import remapped
from scheduler.db import writing
from scheduler.execution.run_spec import file_plan
from scheduler.files import agent_requests, space, spool, undelivered
from scheduler.files.plans import FilePlan
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import open_ledger
from scheduler.jobs.run_details import with_details
from scheduler.models import AgentRequest, Machine, Run, Upload

Bundle = Iterator[bytes]
LONGEST_ANSWER = 100 << 20

_TRY_AGAIN = errno.EAGAIN  # for a full spool, which is no job's fault: its machine keeps the files
_LAST_ID = 2**63 - 1


class Gone(CarawayError):
    """The run has ended or is another machine's, or the agent request was given up."""


def open_run(machine: Machine, run_id: int) -> Run:
    for run in Run.objects.unended().filter(id=min(run_id, _LAST_ID), machine=machine):
        run.machine = machine
        return with_details([run])[0]
    raise Gone(f"This machine has no open run {run_id}.")


def open_agent_request(machine: Machine, agent_request_id: int) -> AgentRequest:
    for agent_request in AgentRequest.objects.pending(machine.id).filter(id=min(agent_request_id, _LAST_ID)):
        return agent_request
    raise Gone(f"This machine has no open request {agent_request_id}.")


def _transfer(plan: FilePlan) -> Transfer:
    transfer = plan.transfer()
    if transfer is None or transfer.route is Route.DIRECT:
        raise BadInput("This run's files do not pass through the server.")
    return transfer


def _in_upload(plan: FilePlan, folder: Path, path: str) -> Path:
    """A DAG's node may have a folder of its own there."""
    return spool.inside(folder, os.path.join(plan.ad.text("DAGNodeDirectory") or "", path))


def inputs(run: Run, known: list[str]) -> Bundle | int:
    transfer = _transfer(plan := file_plan(run))
    if transfer.route is Route.RELAYED:
        request = SupplyInputs(sources=transfer.inputs, known=known, most_bytes=transfer.most_input_bytes)
        return agent_requests.send(run.job.cluster.access_point_id or 0, run.job.owner, request, run=run)
    return bundles.encode(uploaded_inputs(plan, transfer, known))


def uploaded_inputs(plan: FilePlan, transfer: Transfer, known: list[str]) -> Iterator[Item]:
    upload = Upload.objects.filter(submission=plan.job.submission_id).first()
    folder = spool.upload_folder(upload.id if upload else 0)

    def locate(path: str) -> str:
        if not os.path.exists(place := _in_upload(plan, folder, path)):
            raise FileTrouble(f"'{path}' is not among the files that were uploaded", errno.ENOENT)
        return str(place)

    return reader.supply(transfer.inputs, known, transfer.most_input_bytes, locate)


def outputs(run: Run, body: Readable) -> Bundle | int:
    plan = file_plan(run)
    transfer = _transfer(plan)
    try:
        if transfer.route is Route.KEPT:
            keep_outputs(plan, bundles.decode(body), stopping=run.stopping or run.machine.leaving)
            return bundles.encode([])
        return _relay(run, _pieces(body), transfer.destination)
    except (spool.SpoolFull, spool.TooLarge, BadInput) as error:
        return _refusal(body, error)


def _relay(run: Run, bundle: Iterable[bytes], destination: Destination) -> int:
    with _received(bundle) as draft, writing():
        request = LandOutputs(destination=destination)
        agent_request_id = agent_requests.send(
            run.job.cluster.access_point_id or 0, run.job.owner, request, run=run
        )
        draft.replace(spool.agent_request_file(agent_request_id))
    return agent_request_id


def keep_undelivered(run: Run, body: Readable) -> Bundle:
    return _keep_bundle(run, body, undelivered.bundle_of(run.job))


def redeliver(run: Run, body: Readable) -> Bundle | int:
    """They go where the job's ad says, as the machine that made them would have sent them."""
    if not (earlier := undelivered.run_of(run.job)):
        raise BadInput("The spool has no outputs of an earlier run of this job.")
    destination = file_plan(with_details([earlier])[0]).destination()
    try:
        return _relay(run, stored(undelivered.bundle_of(run.job)), destination)
    except spool.SpoolFull as error:
        return _refusal(body, error)


def keep_outputs(plan: FilePlan, items: Iterable[Item], stopping: bool = False) -> None:
    """They replace what an earlier run left. A stopped run sends only streams, and the files stay."""
    folder = spool.outputs_folder(plan.job)
    streams = {stream: str(folder / stream) for stream in STREAMS}
    rest = iter(items)
    first = list(islice(rest, 1))  # files come before streams
    with space.keeping_outputs(plan.job) as room:
        if not stopping or any(entry.kind is not Kind.STREAM for entry, _ in first):
            shutil.rmtree(folder / "files", ignore_errors=True)
        spool.keep(room.items(chain(first, rest)), Destination(folder=str(folder / "files"), streams=streams))
    if plan.ad.text("DAGNodeName") and (
        upload := Upload.objects.filter(submission=plan.job.submission_id).first()
    ):
        _pass_on(plan, folder, spool.upload_folder(upload.id))


def _pass_on(plan: FilePlan, made: Path, shared: Path) -> None:
    """An uploaded DAG's folder stands in for a submit folder, where a node finds what its parents made."""
    destination = plan.destination()
    names = {
        made / "files" / name: remapped(name, destination.remaps) for name in spool.listing(made / "files")
    }
    names |= {made / stream: name for stream in destination.streams if (name := plan.stream_name(stream))}
    for path, name in names.items():
        target, draft = _in_upload(plan, shared, name), made / "link"
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            os.link(path, draft)
            draft.replace(target)
        except OSError as error:
            raise BadInput(f"cannot put '{name}' among the DAG's files: {error.strerror}") from None


def outcome(run: Run, agent_request_id: int) -> Bundle | int:
    if not (
        agent_request := AgentRequest.objects.filter(id=agent_request_id, run=run)
        .select_related("machine")
        .first()
    ):
        raise NotFound(f"Run {run.id} has no request {agent_request_id}.")
    _show_absence(run, agent_request)
    if agent_request.answer is None:
        return agent_request_id
    answer, path = msgspec.convert(agent_request.answer, Answer), spool.agent_request_file(agent_request_id)
    if answer.error:
        bundle = _failure(answer.error, answer.errno)
    elif agent_request.request["type"] == SupplyInputs.__name__:
        bundle = stored(path)
    else:
        bundle = bundles.encode([])
    agent_requests.forget([agent_request_id])
    return bundle


def _show_absence(run: Run, agent_request: AgentRequest) -> None:
    """A transfer waits for as long as the access point is away, and its job says so."""
    absence = f"Cannot transfer a job's files: the access point {agent_request.machine.name} is not connected"
    is_away = agent_request.answer is None and not agent_request.machine.connected
    if is_away != (run.transfer_error == absence):
        with open_ledger(run.machine.name) as ledger:
            for job, current in ledger.load_runs(Run.objects.filter(id=run.id)):
                lifecycle.show_transfer_error(ledger, job, current, absence if is_away else "")


def take_answer(agent_request: AgentRequest, body: Readable) -> None:
    """The body is a line of JSON, and then the bytes that go with it."""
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
    """What an evicted run had made, for the job's next run."""
    return _keep_bundle(run, body, spool.outputs_folder(run.job) / "work")


def _keep_bundle(run: Run, body: Readable, path: Path) -> Bundle:
    try:
        with (
            space.keeping_outputs(run.job) as room,
            _received(room.pieces(_pieces(body)), durable=True) as draft,
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(path)
    except (spool.SpoolFull, spool.TooLarge) as error:
        return _refusal(body, error)
    return bundles.encode([])


def saved_work(run: Run) -> Bundle:
    path = spool.outputs_folder(run.job) / "work"
    return stored(path) if path.exists() else bundles.encode([])


def stored(path: Path) -> Bundle:
    """The file may be deleted as soon as this returns."""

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
    """A file with these bytes, which is deleted unless it is moved."""
    draft = spool.area("errands") / f"draft-{secrets.token_hex(8)}"
    try:
        spool.write(draft, pieces, durable)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _drain(body: Readable) -> None:
    """An agent reads no answer until it has sent everything."""
    for _ in _pieces(body):
        pass


def _refusal(body: Readable, error: CarawayError) -> Bundle:
    _drain(body)
    numbers = {spool.SpoolFull: _TRY_AGAIN, spool.TooLarge: errno.EDQUOT}
    return _failure(str(error), numbers.get(type(error), errno.EINVAL))


def _failure(text: str, number: int) -> Bundle:
    return bundles.encode([(Entry(Kind.FAILED, mode=number, text=text), ())])
