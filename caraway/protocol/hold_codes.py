"""Why a job is held, in HTCondor's codes. The agent and the server share them.

A new code is a member of `HoldCode`, with HTCondor's number if it has one and otherwise one above 900. Give
it words for the console in console/jobs/descriptions.py, and a row in docs/reference/policy.md.
"""

from __future__ import annotations

from enum import IntEnum

# A job attribute: the run whose outputs wait. See scheduler/files/undelivered.py
UNDELIVERED_RUN = "UndeliveredRun"


class HoldCode(IntEnum):
    """The values of HoldReasonCode, named as in NumHoldsByReason. A job's own policy may set others."""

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
    InvalidDockerImage = 35
    FailedToCheckpoint = 36
    SingularityTestFailed = 45
    JobDurationExceeded = 46
    JobExecuteExceeded = 47
    PoolRestored = 900  # Caraway's own
    EnvironmentBuildFailed = 910
    InteractiveJobLost = 920


MEMORY_SUBCODE = 102  # of JobOutOfResources
DISK_SUBCODE = 104
NOT_BY_THE_SYSTEM = frozenset({HoldCode.UserRequest, HoldCode.JobPolicy})
"""Holds that NumSystemHolds does not count."""
_NAMES = {code.value: code.name for code in HoldCode}


def name_of(code: int) -> str:
    return _NAMES.get(code, f"Code{code}")
