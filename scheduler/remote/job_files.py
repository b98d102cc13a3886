"""Moves a grid job's files between a folder on the server and the job's access point, or the spool.

An access point answers later. So a function that needs one sends it a request and raises AwaitingFiles, and
the launch's next poll finds the answer.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from caraway.errors import CarawayError
from caraway.protocol import STREAMS, LandOutputs, Request, Route, Source, SupplyInputs, Transfer
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer import bundles, reader, writer
from caraway.transfer.bundles import Entry, FileError, Item, Kind
from scheduler import signals
from scheduler.db import writing
from scheduler.execution import run_files
from scheduler.files import agent_requests, spool
from scheduler.files.plans import FilePlan
from scheduler.models import AgentRequest, Launch
from scheduler.remote.errors import AwaitingFiles, PermanentError, TransientError

STREAM_FILES = {stream: f"_caraway_{stream}" for stream in STREAMS}


def transfer_of(plan: FilePlan) -> Transfer:
    transfer = plan.transfer()
    assert transfer, "a grid job always takes its files along"
    return transfer


@contextmanager
def _as_remote_error(code: HoldCode, direction: str) -> Iterator[None]:
    """A full spool is waited out. Any other failure holds the job with this code."""
    try:
        yield
    except (TransientError, PermanentError):
        raise
    except spool.SpoolFull as error:
        raise TransientError(str(error)) from None
    except CarawayError as error:
        reason = f"Transfer {direction} files failure: {error}"
        raise PermanentError(reason, code, getattr(error, "errno", 0)) from None


def _send(launch: Launch, request: Request, bundle: Path | None = None) -> None:
    with writing():
        machine = launch.job.cluster.access_point_id or 0
        launch.agent_request_id = agent_requests.send(
            machine, launch.job.owner, request, wakes=signals.TEND_GRID
        )
        if bundle:
            bundle.replace(spool.agent_request_file(launch.agent_request_id))
        Launch.objects.filter(id=launch.id).update(agent_request_id=launch.agent_request_id)


def _was_sent(launch: Launch, kind: type[Request]) -> bool:
    return AgentRequest.objects.filter(id=launch.agent_request_id or 0, request__type=kind.__name__).exists()


def _answered_request(launch: Launch) -> int:
    """The id of the launch's agent request. Raises unless that has succeeded."""
    agent_request_id = launch.agent_request_id or 0
    if not (answer := agent_requests.answers([agent_request_id]).get(agent_request_id)):
        raise AwaitingFiles
    if answer.error:
        raise FileError(answer.error, answer.errno or errno.EIO)
    return agent_request_id


def forget_agent_request(launch: Launch) -> None:
    if launch.agent_request_id:
        agent_requests.forget([launch.agent_request_id])
        launch.agent_request_id = None


def fetch_inputs(launch: Launch, plan: FilePlan, folder: Path) -> None:
    """Put the job's inputs in the folder."""
    transfer = transfer_of(plan)
    with _as_remote_error(HoldCode.TransferInputError, "input"):
        if transfer.route is Route.KEPT:
            writer.unpack(run_files.uploaded_inputs(plan, transfer, []), str(folder))
        elif transfer.inputs:
            if not _was_sent(launch, SupplyInputs):
                most = transfer.most_input_bytes
                _send(launch, SupplyInputs(sources=transfer.inputs, known=[], most_bytes=most))
            with spool.agent_request_file(_answered_request(launch)).open("rb") as bundle:
                writer.unpack(bundles.decode(bundle), str(folder))


def outputs_were_sent(launch: Launch) -> bool:
    return _was_sent(launch, LandOutputs)


def deliver_outputs(launch: Launch, plan: FilePlan, folder: Path) -> None:
    """Keep the folder's files in the spool, or ask the job's access point to fetch them."""
    transfer = transfer_of(plan)
    with _as_remote_error(HoldCode.TransferOutputError, "output"):
        if transfer.route is Route.KEPT:
            run_files.keep_outputs(plan, _outputs_in(folder))
            return
        forget_agent_request(launch)
        draft = spool.area(spool.AGENT_REQUESTS) / f"draft-{launch.token}"
        spool.write(draft, bundles.encode(_outputs_in(folder)), durable=True)
        _send(launch, LandOutputs(destination=transfer.destination), draft)
    raise AwaitingFiles


def confirm_outputs(launch: Launch) -> None:
    """Raise unless the access point has written the outputs that it was sent."""
    with _as_remote_error(HoldCode.TransferOutputError, "output"):
        _answered_request(launch)


def _outputs_in(folder: Path) -> Iterator[Item]:
    streams = {os.fsencode(name): stream.encode() for stream, name in STREAM_FILES.items()}
    for entry, pieces in reader.opened(reader.walk(Source("outputs", ""), str(folder))):
        stream = streams.get(entry.raw_name)
        yield Entry(Kind.STREAM, stream, entry.size) if stream else entry, pieces
