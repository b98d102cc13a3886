"""`grid_resource = condor SCHEDD COLLECTOR`: a remote schedd runs the job, as the user's own owner there."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from caraway.errors import BadInput, Conflict
from caraway.language.values import quote
from caraway.protocol import Usage
from caraway.protocol.hold_codes import HoldCode
from scheduler.files.plans import FilePlan
from scheduler.models import Launch, State
from scheduler.remote import job_files
from scheduler.remote.attached import credentials
from scheduler.remote.backends.base import (
    Backend,
    PermanentError,
    RemoteError,
    RemoteStatus,
    Seen,
    Unauthorized,
)
from scheduler.remote.htcondor.bindings_client import PATIENCE_SECONDS, hand_over, link_to
from scheduler.remote.htcondor.foreign_ads import Foreign
from scheduler.remote.htcondor.submit_commands import READY, TOKEN, forwarded

TRANSFER_SECONDS = 3600
STOPPING_SECONDS = 120
_READ = [
    TOKEN, READY, "ClusterId", "ProcId", "JobStatus", "HoldReason", "HoldReasonCode", "HoldReasonSubCode",
    "RemoveReason", "ExitCode", "ExitBySignal", "ExitSignal", "RemoteHost", "LastRemoteHost", "RemoteUserCpu",
    "RemoteSysCpu", "ResidentSetSize", "RemoteWallClockTime", "EnteredCurrentStatus",
]  # fmt: skip
_STATES = {
    State.IDLE: Seen.WAITING,
    State.REMOVED: Seen.FAILED,
    State.COMPLETED: Seen.EXITED,
    State.HELD: Seen.HELD,
}
_REDIRECTING = (
    "TransferOutputRemaps", "SUBMIT_TransferOutputRemaps", "SUBMIT_Out", "SUBMIT_Err", "UserLog",
    "SUBMIT_UserLog", "OutputDirectory", "SUBMIT_OutputDirectory", "OutputDestination",
    "SUBMIT_OutputDestination",
)  # fmt: skip


class Condor(Backend):
    can_hold = True

    def __init__(self, launch: Launch) -> None:
        _, self._schedd, collector = launch.resource.split()
        try:
            pool, self._owner, token = credentials.identity_at(collector, launch.owner_id)
        except (BadInput, Conflict) as error:  # the token has expired, or cannot be decrypted
            raise Unauthorized(f"{error} An admin can save a new one.") from None
        self._link = link_to(pool.collector, token)

    def _call(self, name: str, seconds: float = PATIENCE_SECONDS, /, **arguments: Any) -> Any:
        return self._link.call(name, seconds, schedd=self._schedd, **arguments)

    def launch(self, launch: Launch) -> str:
        plan = FilePlan(launch.job)
        with self._link.scratch() as folder:
            job_files.fetch_inputs(launch, plan, folder)
            commands, later = forwarded(launch, plan, self._owner, folder)
            hand_over(folder)
            remote_id: str = self._call("submit", commands=commands)
            try:
                (made,) = map(Foreign, self._call("query", constraint=_is(remote_id), projection=["Owner"]))
                if (owner := made.text("Owner")) != self._owner:
                    raise PermanentError(
                        f"The schedd would run the job as {owner}, and not as {self._owner}."
                    )
                self._call("spool", TRANSFER_SECONDS)
                self._call("edit", ids=[remote_id], attributes=later)
            except PermanentError:
                self._discard([remote_id])
                raise
        with suppress(RemoteError):  # the job is whole by now, and must be recorded
            self._call("reschedule")
        job_files.forget_agent_request(launch)
        return remote_id

    def look(self, launches: Sequence[Launch]) -> dict[str, RemoteStatus]:
        recorded = {launch.token: launch.remote_id for launch in launches}
        tokens = ", ".join(map(quote, recorded))
        constraint = f"Owner == {quote(self._owner)} && member({TOKEN}, {{{tokens}}})"
        found, spare, stopping = dict[str, RemoteStatus](), list[str](), set[str]()
        for ad in map(Foreign, self._call("query", constraint=constraint, projection=_READ)):
            token = ad.text(TOKEN)
            if ad.value(READY) is True and recorded.get(token) in ("", ad.label) and token not in found:
                found[token] = self._status(ad)
                if _is_stopping(ad):
                    stopping.add(token)
            else:  # a crash left it half made
                spare.append(ad.label)
        if spare:
            self._discard(spare)
        for token, remote_id in recorded.items():
            reason = f"The schedd {self._schedd} no longer has its job {remote_id}."
            state = Seen.MISSING if remote_id else Seen.ABSENT
            found.setdefault(token, RemoteStatus(state, remote_id, gone=True, reason=reason))
        return {token: seen for token, seen in found.items() if token not in stopping}

    def _status(self, ad: Foreign) -> RemoteStatus:
        status = ad.whole("JobStatus")
        state = _STATES.get(ad.state, Seen.RUNNING)
        if state == Seen.HELD and ad.whole("HoldReasonCode") == HoldCode.SpoolingInput:
            state = Seen.WAITING  # the schedd lifts this hold a moment after the files have come
        removal = f"It was removed at the schedd {self._schedd}: {ad.text('RemoveReason')}"
        exit_code, exit_signal = ad.ending
        return RemoteStatus(
            state,
            ad.label,
            attributes={"GridJobStatus": quote(ad.state.word), "RemoteJobStatus": str(status)},
            host=ad.text("RemoteHost") or ad.text("LastRemoteHost"),
            reason=removal if state == Seen.FAILED else ad.text("HoldReason"),
            code=ad.whole("HoldReasonCode"),
            subcode=ad.whole("HoldReasonSubCode"),
            exit_code=exit_code,
            exit_signal=exit_signal,
            usage=Usage(
                user_cpu=ad.number("RemoteUserCpu"),
                system_cpu=ad.number("RemoteSysCpu"),
                peak_memory_kb=int(ad.number("ResidentSetSize")),
            ),
            wall_seconds=ad.number("RemoteWallClockTime"),
        )

    def set_held(self, launches: Sequence[Launch], held: bool) -> None:
        reasons: dict[str, list[str]] = {}
        for launch in launches:
            reason = launch.job.hold_reason if held else launch.job.release_reason
            reasons.setdefault(reason, []).append(launch.remote_id)
        for reason, ids in reasons.items():
            self._call("act", action="Hold" if held else "Release", ids=ids, reason=reason)

    def cancel(self, launches: Sequence[Launch]) -> None:
        self._discard([launch.remote_id for launch in launches])

    def _discard(self, ids: list[str]) -> None:
        """One that has completed goes to the schedd's history as completed."""
        is_there = " || ".join(f"({_is(label)})" for label in ids)
        ads = list(map(Foreign, self._call("query", constraint=is_there, projection=_READ[2:5])))
        if ads:
            self._call("edit", ids=[ad.label for ad in ads], attributes={"LeaveJobInQueue": "false"})
        if going := [ad.label for ad in ads if ad.state not in (State.COMPLETED, State.REMOVED)]:
            self._call("act", action="Remove", ids=going, reason="Caraway has no more use for it")

    def collect(self, launch: Launch) -> None:
        if job_files.are_landing(launch):
            job_files.confirm_landing(launch)
            return
        with self._link.scratch() as folder:
            hand_over(folder)
            self._retrieve(launch.remote_id, folder)
            job_files.land_outputs(launch, FilePlan(launch.job), folder)

    def _retrieve(self, remote_id: str, folder: Path) -> None:
        """Its ad says where its files go, and its owner can edit that. So it must be as we made it."""
        place = quote(str(folder))
        self._call("edit", ids=[remote_id], attributes={"SUBMIT_Iwd": place})
        streams = ", ".join(quote(quote(name)) for name in ("/dev/null", *job_files.STREAM_FILES.values()))
        conditions = [
            _is(remote_id),
            f"unparse(SUBMIT_Iwd) == {quote(place)}",
            *(f"member(unparse({name}), {{{streams}}})" for name in ("Out", "Err")),
            *(f'member(unparse({name}), {{"", "undefined"}})' for name in _REDIRECTING),
        ]
        constraint = " && ".join(conditions)
        if not self._call("query", constraint=constraint, projection=["ClusterId"]):
            cause = (
                f"The paths of job {remote_id} were changed at the schedd, so its outputs were not fetched."
            )
            raise PermanentError(cause, HoldCode.TransferOutputError)
        self._call("retrieve", TRANSFER_SECONDS, constraint=constraint)


def _is_stopping(ad: Foreign) -> bool:
    """A schedd may overlook, for a long while, a job that was released before its last run let go."""
    is_recent = abs(time.time() - ad.number("EnteredCurrentStatus")) < STOPPING_SECONDS
    return ad.state == State.HELD and bool(ad.text("RemoteHost")) and is_recent


def _is(label: str) -> str:
    cluster, proc = map(int, label.split("."))
    return f"ClusterId == {cluster} && ProcId == {proc}"
