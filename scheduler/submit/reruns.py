"""Which jobs of a submission can be rerun, and the record that a later submission reruns them.

A job that is held after failing is removed as its rerun is queued, so that it cannot be released and run too.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from django.db.models import Q
from django.db.models.functions import Greatest
from django.db.models.lookups import Exact

from caraway.errors import BadInput, Conflict, NotFound
from caraway.language.prose import counted
from caraway.protocol.hold_codes import UNDELIVERED_RUN, HoldCode
from scheduler.db import unindexed
from scheduler.jobs import lifecycle, reasons
from scheduler.jobs.ledger import Ledger, with_clusters
from scheduler.models import Cluster, Job, State, Submission, User
from scheduler.models.jobs import JobQuerySet
from scheduler.models.submissions import Universe
from scheduler.submit import resubmission
from scheduler.submit.resubmission import MAX_JOBS

LATEST_SHOWN = 5
_FAILURES = (
    HoldCode.FailedToCreateProcess,
    HoldCode.UnableToOpenOutput,
    HoldCode.UnableToOpenInput,
    HoldCode.TransferOutputError,
    HoldCode.TransferInputError,
    HoldCode.IwdError,
    HoldCode.MaxTransferInputSizeExceeded,
    HoldCode.MaxTransferOutputSizeExceeded,
    HoldCode.JobOutOfResources,
    HoldCode.JobDurationExceeded,
    HoldCode.JobExecuteExceeded,
    HoldCode.FailedToCheckpoint,
    HoldCode.EnvironmentBuildFailed,
    HoldCode.InvalidDockerImage,
    HoldCode.SingularityTestFailed,
)
_POLICIES = (HoldCode.JobPolicy, HoldCode.SystemPolicy)  # a failure only after a run that exited badly
_HELD_AFTER_FAILING = (
    Q(hold_code__in=_FAILURES + _POLICIES)
    & (Q(hold_code__in=_FAILURES) | Q(exit_code__gt=0) | Q(exit_signal__isnull=False))
    & Q(run=None, away=False)  # a run that is still stopping may yet bring a result
    & ~Q(attributes__has_key=UNDELIVERED_RUN)  # it has its outputs, and releasing it delivers them
)


def held_after_failing(submission: Submission) -> JobQuerySet:
    """The submission's jobs that are held because a run failed. They are found by the index of holds."""
    if not submission.held:
        return Job.objects.none()
    of_owner: Exact[int] = Exact(unindexed("owner"), submission.owner_id)  # in that index, so saves reads
    return Job.objects.filter(_HELD_AFTER_FAILING, of_owner, Exact(unindexed("submission"), submission.id))


def rerunnable_holds(jobs: Iterable[Job]) -> set[int]:
    """The keys of those that are held after failing, and that a rerun or a DAG's retry would take."""
    keys = [job.id for job in jobs if job.hold_code in _FAILURES + _POLICIES and not job.is_mirrored]
    held = Job.objects.filter(_HELD_AFTER_FAILING, id__in=keys).exclude(cluster__universe=Universe.GRID)
    return set(held.values_list("id", flat=True))


def failed_jobs(submission: Submission) -> list[Job]:
    """Those that failed or are held after failing. Raises if there are none, or no file can list them."""
    if submission.pool_id or submission.dags.exists():
        raise BadInput("This cannot rerun a DAG, which has its own retry, or jobs of an attached pool.")
    completed = Job.objects.filter(submission=submission, failed=True).order_by("id")
    held = held_after_failing(submission)
    failed = with_clusters([*completed[: MAX_JOBS + 1], *held[: MAX_JOBS + 1]])
    if not failed:
        raise NotFound("No job of this submission has failed, or those that did have left the history.")
    if len(failed) > MAX_JOBS:
        raise BadInput(f"More than {MAX_JOBS:,} of its jobs failed. Use Submit again, for the whole file.")
    if failed[0].cluster.universe == Universe.GRID:
        raise BadInput("These are grid jobs. Use Submit again, for the whole file.")
    return sorted(failed, key=lambda job: job.id)


def latest(submission: Submission) -> list[Submission]:
    """The latest few submissions that rerun its failed jobs, oldest first."""
    return list(submission.reruns.order_by("-id")[:LATEST_SHOWN])[::-1]


def count_to_offer(submission: Submission, reruns: list[Submission]) -> int:
    """How many jobs a rerun would have. 0 if it would be refused, or if one of `reruns` has them all."""
    if submission.pool_id or submission.pruned:
        return 0
    held = held_after_failing(submission)[: MAX_JOBS + 1].count()
    covered = max([0, *(rerun.failures_rerun - rerun.removed for rerun in reruns)])
    if not held and covered >= submission.failed:
        return 0
    is_grid = submission.clusters.filter(id=submission.first_cluster, universe=Universe.GRID).exists()
    return 0 if is_grid else submission.failed + held


def idempotency_key(by: User, original: Submission, given: str) -> str:
    """The key to store with the owner's new submission. An operator's key never meets one of the owner's."""
    return given and hashlib.sha256(repr((by.id, original.id, given)).encode()).hexdigest()


class Rerun:
    """Records a new submission as the rerun of those jobs of `original` that its submit file still lists.

    With no original, it does nothing.
    """

    def __init__(self, original: Submission | None, text: str) -> None:
        self._original = original
        self._keys = resubmission.jobs_listed_in(text) if original else []
        self.warnings: list[str] = []
        """What to tell the user, once the submission is queued."""

    def record(self, ledger: Ledger, cluster: Cluster) -> None:
        """An `on_publish` for `clusters.submit`. Raises if a listed job has been released meanwhile."""
        original = self._original
        if original is None:
            return
        listed = Job.objects.filter(id__in=self._keys, submission=original)
        jobs = ledger.load(listed)
        if not jobs:
            self.warnings = [f"Its file lists no job of submission {original.id}, so it is not a rerun."]
            return
        held = ledger.load(listed.filter(_HELD_AFTER_FAILING))
        _refuse_if_any_recovered(set(jobs).difference(held))
        self.warnings = _warnings(original, len(held))
        for job in held:
            reason = f"Rerun in submission {cluster.submission_id} {reasons.signature(ledger.actor)}"
            lifecycle.remove(ledger, job, reason)
        failed = min(sum(job.failed for job in jobs), cluster.size)
        Submission.objects.filter(id=cluster.submission_id).update(rerun_of=original, failures_rerun=failed)
        dismissed = Greatest("failures_dismissed", failed)
        Submission.objects.filter(id=original.id).update(failures_dismissed=dismissed)


def _warnings(original: Submission, held: int) -> list[str]:
    warnings = []
    if earlier := original.reruns.order_by("id").last():
        warnings.append(
            f"Failed jobs of submission {original.id} had already been rerun, in submission {earlier.id}."
        )
    if held:
        warnings.append(
            f"This replaces {counted(held, 'held job')}, which submission {original.id} shows as removed."
        )
    return warnings


def _refuse_if_any_recovered(jobs: set[Job]) -> None:
    for job in sorted(jobs, key=lambda job: job.id):
        if not job.failed and job.state != State.REMOVED:
            raise Conflict(
                f"Job {job.label} is {job.state_word}, and not among the failed, so it might run twice. "
                "Take it out of the file, or choose Rerun again."
            )
