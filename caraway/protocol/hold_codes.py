"""Why a job is held, in HTCondor's codes. The agent uses them too, so no Django."""

from __future__ import annotations

from enum import IntEnum

UNDELIVERED_RUN = "UndeliveredRun"  # names a run whose outputs wait: see scheduler/files/undelivered.py


class HoldCode(IntEnum):
    """Named as in NumHoldsByReason. Agents may report others."""

    Unspecified = 0
    UserRequest = 1
    JobPolicy = 3
    JobPolicyUndefined = 5
    FailedToCreateProcess = 6
    UnableToOpenOutput = 7
    UnableToOpenInput = 8
    TransferOutputError = 12
    TransferInputError = 13
    IwdError = 14
    SubmittedOnHold = 15
    SpoolingInput = 16
    MissedDeferredExecutionTime = 20
    StartdHeldJob = 21
    UnableToInitUserLog = 22
    FailedToAccessUserAccount = 23
    InvalidCronSettings = 25
    SystemPolicy = 26
    MaxTransferInputSizeExceeded = 32
    MaxTransferOutputSizeExceeded = 33
    JobOutOfResources = 34
    JobDurationExceeded = 46
    JobExecuteExceeded = 47
    PoolRestored = 900  # Caraway's own


MEMORY_SUBCODE = 102
NOT_BY_THE_SYSTEM = frozenset({HoldCode.UserRequest, HoldCode.JobPolicy})
"""Holds that NumSystemHolds does not count."""
_NAMES = {code.value: code.name for code in HoldCode}


def name_of(code: int) -> str:
    return _NAMES.get(code, f"Code{code}")
