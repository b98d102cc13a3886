"""`grid_resource = condor SCHEDD COLLECTOR`: a remote schedd runs the job, as the user's mapped Owner."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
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
from scheduler.remote.backends.base import Backend, RemoteState, RemoteStatus
from scheduler.remote.errors import PermanentError, RemoteError, Unauthorized
from scheduler.remote.htcondor.bindings_client import TIMEOUT_SECONDS, client_for, grant_access
from scheduler.remote.htcondor.foreign_ads import ForeignAd
from scheduler.remote.htcondor.submit_commands import READY, TOKEN, remote_job

TRANSFER_SECONDS = 3600
STOPPING_SECONDS = 120  # the longest that a held job is waited for to leave its slot
_POLLED = [
    TOKEN, READY, "ClusterId", "ProcId", "JobStatus", "HoldReason", "HoldReasonCode", "HoldReasonSubCode",
    "RemoveReason", "ExitCode", "ExitBySignal", "ExitSignal", "RemoteHost", "LastRemoteHost", "RemoteUserCpu",
    "RemoteSysCpu", "ResidentSetSize", "RemoteWallClockTime", "EnteredCurrentStatus",
]  # fmt: skip
_STATES = {
    State.IDLE: RemoteState.WAITING,
    State.REMOVED: RemoteState.FAILED,
    State.COMPLETED: RemoteState.EXITED,
    State.HELD: RemoteState.HELD,
}
# Attributes that would send a retrieved file somewhere else
_REDIRECTING = (
    "TransferOutputRemaps", "SUBMIT_TransferOutputRemaps", "SUBMIT_Out", "SUBMIT_Err", "UserLog",
    "SUBMIT_UserLog", "OutputDirectory", "SUBMIT_OutputDirectory", "OutputDestination",
    "SUBMIT_OutputDestination",
)  # fmt: skip


class Condor(Backend):
    can_hold = True

    @classmethod
    def check_credentials(
        cls, owner_id: int, address: Sequence[str], ad: Mapping[str, str], files: Mapping[str, str]
    ) -> None:
        _, collector = address
        credentials.identity_at(collector, owner_id)

    def __init__(self, launch: Launch) -> None:
        _, self._schedd, collector = launch.resource.split()
        try:
            pool, self._owner, token = credentials.identity_at(collector, launch.owner_id)
        except (BadInput, Conflict) as error:  # the token has expired, or cannot be decrypted
            raise Unauthorized(f"{error} An admin can save a new one.") from None
        self._client = client_for(pool.collector, token)

    def _call(self, name: str, seconds: float = TIMEOUT_SECONDS, /, **arguments: Any) -> Any:
        return self._client.call(name, seconds, schedd=self._schedd, **arguments)

    def launch(self, launch: Launch) -> str:
        plan = FilePlan(launch.job)
        with self._client.scratch() as folder:
            job_files.fetch_inputs(launch, plan, folder)
            job = remote_job(launch, plan, self._owner, folder)
            grant_access(folder)
            remote_id: str = self._call("submit", commands=job.commands)
            try:
                self._check_owner(remote_id)
                self._call("spool", TRANSFER_SECONDS)
                self._call("edit", ids=[remote_id], attributes=job.later)
            except PermanentError:
                self._discard([remote_id])
                raise
        with suppress(RemoteError):  # the job has been made, and its id must be recorded
            self._call("reschedule")
        job_files.forget_agent_request(launch)
        return remote_id

    def _query(self, constraint: str, projection: list[str]) -> list[ForeignAd]:
        return [ForeignAd(text) for text in self._call("query", constraint=constraint, projection=projection)]

    def _check_owner(self, remote_id: str) -> None:
        (made,) = self._query(_is_job(remote_id), ["Owner"])
        owner = made.text("Owner")
        if owner != self._owner:
            raise PermanentError(f"The schedd would run the job as {owner}, and not as {self._owner}.")

    def poll(self, launches: Sequence[Launch]) -> dict[str, RemoteStatus]:
        remote_ids = {launch.token: launch.remote_id for launch in launches}
        tokens = ", ".join(map(quote, remote_ids))
        constraint = f"Owner == {quote(self._owner)} && member({TOKEN}, {{{tokens}}})"
        ads: dict[str, ForeignAd] = {}
        leftovers = []  # jobs that a crash left half made, or made twice
        for ad in self._query(constraint, _POLLED):
            token = ad.text(TOKEN)
            is_the_launch = ad.value(READY) is True and remote_ids.get(token) in ("", ad.label)
            if is_the_launch and token not in ads:
                ads[token] = ad
            else:
                leftovers.append(ad.label)
        if leftovers:
            self._discard(leftovers)
        statuses = {}
        for token, remote_id in remote_ids.items():
            if token not in ads:
                statuses[token] = self._missing_status(remote_id)
            elif not _is_stopping(ads[token]):
                statuses[token] = self._status(ads[token])
        return statuses

    def _missing_status(self, remote_id: str) -> RemoteStatus:
        state = RemoteState.MISSING if remote_id else RemoteState.ABSENT
        reason = f"The schedd {self._schedd} no longer has its job {remote_id}."
        return RemoteStatus(state, remote_id, gone=True, reason=reason)

    def _status(self, ad: ForeignAd) -> RemoteStatus:
        status = ad.integer("JobStatus")
        state = _STATES.get(ad.state, RemoteState.RUNNING)
        if state == RemoteState.HELD and ad.integer("HoldReasonCode") == HoldCode.SpoolingInput:
            state = RemoteState.WAITING  # the schedd lifts this hold a moment after the files have come
        removal = f"It was removed at the schedd {self._schedd}: {ad.text('RemoveReason')}"
        exit_code, exit_signal = ad.ending
        return RemoteStatus(
            state,
            ad.label,
            attributes={"GridJobStatus": quote(ad.state.word), "RemoteJobStatus": str(status)},
            host=ad.text("RemoteHost") or ad.text("LastRemoteHost"),
            reason=removal if state == RemoteState.FAILED else ad.text("HoldReason"),
            code=ad.integer("HoldReasonCode"),
            subcode=ad.integer("HoldReasonSubCode"),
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
        """Take jobs out of the schedd's queue. One that has completed goes to its history as completed."""
        constraint = " || ".join(f"({_is_job(label)})" for label in ids)
        ads = self._query(constraint, ["ClusterId", "ProcId", "JobStatus"])
        if ads:
            self._call("edit", ids=[ad.label for ad in ads], attributes={"LeaveJobInQueue": "false"})
        unfinished = [ad.label for ad in ads if ad.state not in (State.COMPLETED, State.REMOVED)]
        if unfinished:
            self._call("act", action="Remove", ids=unfinished, reason="Caraway has no more use for it")

    def collect(self, launch: Launch) -> None:
        if job_files.outputs_were_sent(launch):
            job_files.confirm_outputs(launch)
            return
        with self._client.scratch() as folder:
            grant_access(folder)
            self._retrieve(launch.remote_id, folder)
            job_files.deliver_outputs(launch, FilePlan(launch.job), folder)

    def _retrieve(self, remote_id: str, folder: Path) -> None:
        """Fetch the job's outputs into the folder.

        The job's ad tells the bindings where to write, and its owner can edit that ad. So the files are
        fetched only under a constraint that every path is still as it was submitted.
        """
        directory = quote(str(folder))
        self._call("edit", ids=[remote_id], attributes={"SUBMIT_Iwd": directory})
        streams = ", ".join(quote(quote(name)) for name in ("/dev/null", *job_files.STREAM_FILES.values()))
        conditions = [
            _is_job(remote_id),
            f"unparse(SUBMIT_Iwd) == {quote(directory)}",
            *(f"member(unparse({name}), {{{streams}}})" for name in ("Out", "Err")),
            *(f'member(unparse({name}), {{"", "undefined"}})' for name in _REDIRECTING),
        ]
        constraint = " && ".join(conditions)
        if not self._query(constraint, ["ClusterId"]):
            cause = (
                f"The paths of job {remote_id} were changed at the schedd, so its outputs were not fetched."
            )
            raise PermanentError(cause, HoldCode.TransferOutputError)
        self._call("retrieve", TRANSFER_SECONDS, constraint=constraint)


def _is_stopping(ad: ForeignAd) -> bool:
    """Whether a held job has yet to leave its slot.

    It is not reported until then, since a schedd may long overlook a job that is released any sooner.
    """
    is_recent = abs(time.time() - ad.number("EnteredCurrentStatus")) < STOPPING_SECONDS
    return ad.state == State.HELD and bool(ad.text("RemoteHost")) and is_recent


def _is_job(label: str) -> str:
    cluster, proc = map(int, label.split("."))
    return f"ClusterId == {cluster} && ProcId == {proc}"
