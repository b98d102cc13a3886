"""Who may do what. Every way in asks here.

A user sees the summary of every job, and reads and controls their own. An operator controls all jobs and
machines. An admin also edits configuration and accounts.
"""

from __future__ import annotations

from django.db.models import Q

from caraway.errors import NotAllowed
from scheduler.models import Job, Submission, User

SUMMARY_ATTRIBUTES = frozenset(
    name.lower()
    for name in (
        "AccountingGroup", "AcctGroup", "AcctGroupUser", "ClusterId", "CompletionDate", "DAGManJobId",
        "EnteredCurrentStatus", "JobBatchName", "JobCurrentStartDate", "JobPrio", "JobStartDate", "JobStatus",
        "JobUniverse", "MyType", "Owner", "ProcId", "QDate", "RemoteHost", "RemoteWallClockTime",
        "RequestCpus", "RequestDisk", "RequestGPUs", "RequestMemory", "ServerTime", "ShadowBday",
        "ShownState", "TotalSubmitProcs", "User",
    )
)  # fmt: skip
"""The only attributes of another user's job that a constraint, a sort or a column can read."""


def operates(user: User) -> bool:
    """Whether the user is an operator or an admin."""
    return user.is_operator or user.is_superuser


def controls(user: User, owner_id: int) -> bool:
    """Whether the user may read in full, and change, what that owner submitted."""
    return owner_id == user.id or operates(user)


def controlled_by(user: User, owner: str = "owner") -> Q:
    """The same rule as a filter. `owner` is the path to the owner from the model being filtered."""
    return Q() if operates(user) else Q(**{owner: user})


def may_charge_others(user: User) -> bool:
    return user.may_charge_others or operates(user)


def require_control(user: User, subject: Job | Submission) -> None:
    if not controls(user, subject.owner_id):
        what = f"Job {subject.label}" if isinstance(subject, Job) else f"Submission {subject.id}"
        raise NotAllowed(f"{what} belongs to another user.")


def require_rerun(user: User, submission: Submission) -> None:
    """Work that is run again stays its owner's, whoever asks for it."""
    require_control(user, submission)
    if submission.owner_id != user.id and not submission.owner.is_active:
        raise NotAllowed(f"This would run as {submission.owner}, whose account is disabled.")


def require_operator(user: User) -> None:
    if not operates(user):
        raise NotAllowed("Only an operator or an admin may do this.")


def require_admin(user: User) -> None:
    if not user.is_superuser:
        raise NotAllowed("Only an admin may do this.")
