"""Making a run whole again from the record that an earlier agent left with the supervisor."""

import contextlib
import os

import msgspec

from caraway.agent.runs.live_run import Run
from caraway.agent.runs.preparation import RunPreparer
from caraway.agent.runs.record import RunRecord
from caraway.agent.supervisor.client import Inherited, SupervisorClient
from caraway.protocol import Capability, Ending

OLD_SUPERVISOR = Capability(
    detail="From before the upgrade. It is replaced as soon as no job is running here."
)


def restore(inherited: Inherited, preparer: RunPreparer) -> Run:
    """Give the run all that `prepare` gave it. Raises msgspec.ValidationError if its record is unreadable.

    This is done before the agent joins the pool, and before any cache is trimmed.
    """
    record = msgspec.convert(inherited.record, RunRecord)
    run = Run(
        record.spec,
        record.settings,
        account=record.account,
        folder=record.folder,
        directory=record.directory,
        streams=record.streams,
        software=preparer.software.pin_again(record.software),
        image=record.image,
        inputs=record.inputs,
        outputs=record.outputs,
        started_at=record.started_at,
        checkpoints=record.checkpoints,
        earlier_usage=record.earlier_usage,
        stop_reason=record.stop_reason,
    )
    if inherited.exit.done():
        run.outcome = inherited.exit.result()
    if record.uid_holder and run.account and run.account.credentials:
        run.loan = preparer.slot_uids.reclaim(
            run.spec.slot_index, run.account.credentials[0], record.uid_holder
        )
    has_its_uid = bool(run.loan) == bool(record.uid_holder)
    needs_its_folder = run.spec.transfer or run.spec.checkpointing
    if run.outcome and needs_its_folder and not (has_its_uid and _has_its_folder(run)):
        # Sending what is left of its files could put less than it made in place of its outputs
        run.outcome.interrupted = True
        run.spec.checkpointing = None
        run.stop_reason = run.stop_reason or Ending.LOST
        return run
    run.files = preparer.files_of(run, record.machine)
    if run.files:
        run.files.before = record.before
        run.files.sent = record.sent
    return run


def disk_kb_used(supervisor: SupervisorClient) -> int:
    """What inherited runs have taken of their requests. It is not free, but is part of what the slot has."""
    used_kb = 0
    for inherited in supervisor.inherited.values():
        with contextlib.suppress(msgspec.ValidationError):
            record = msgspec.convert(inherited.record, RunRecord)
            used_kb += min(record.disk_kb, record.spec.resources.disk_kb)
    return used_kb


def _has_its_folder(run: Run) -> bool:
    credentials = run.account and run.account.credentials
    try:
        return os.lstat(run.folder or "").st_uid == (credentials[0] if credentials else os.geteuid())
    except OSError:
        return False
