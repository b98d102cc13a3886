"""The Needs attention list. To add a kind of entry, write a function like these and call it in `entries`."""

from __future__ import annotations

import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from django.db.models import Count, Exists, F, Max, Min, OuterRef, Q
from django.urls import reverse

from caraway.language.prose import counted
from caraway.protocol.hold_codes import HoldCode
from console.common.text import relative
from console.jobs import descriptions
from console.jobs.filters import only_controlled
from console.machines.faults import describe_retry
from console.remote.addresses import query_for
from scheduler import standby
from scheduler.accounts import access
from scheduler.dags import rescue
from scheduler.execution import faults, log_errors
from scheduler.models import Dag, Job, Launch, Machine, Run, Submission, User
from scheduler.models.jobs import job_label
from scheduler.negotiation import why
from scheduler.operations.failures import failed_dags
from scheduler.remote import sources
from scheduler.remote.sources import Source

SHOWN = 5  # of each kind
HOLD_CAUSES_SHOWN = 10
FAILURES_SECONDS = 86400  # how long a failure stays listed
UNCONFIRMED_SECONDS = 30  # how long a fault that is not confirmed goes unlisted


@dataclass(frozen=True)
class Entry:
    state: str
    """The job state whose colour and icon it takes."""
    title: str
    url: str
    detail: str = ""
    action: str = ""
    action_url: str = ""
    """The address of the dialog that the action opens."""
    dismiss_url: str = ""

    @property
    def key(self) -> int:
        """An id that stays the same between pushes, so a button under the pointer never changes entry."""
        return zlib.crc32(self.url.encode())


def held_jobs(user: User, source: Source = sources.OWN) -> Iterator[Entry]:
    held = only_controlled(user, source.jobs(by_index=False).filter(hold_code__isnull=False))
    groups = held.values_list("hold_code", "hold_subcode").annotate(count=Count("*"), latest=Max("id"))
    causes = [group for group in groups if group[0] != HoldCode.SpoolingInput]
    causes.sort(key=lambda group: -group[2])  # the most jobs first
    examples = Job.objects.published().filter(id__in=[latest for *_, latest in causes[:HOLD_CAUSES_SHOWN]])
    reasons = dict(examples.values_list("id", "hold_reason"))
    for code, subcode, count, latest in causes:
        if latest in reasons:
            query = {"state": "held", "cause": f"{code}.{subcode}"} | query_for(source)
            memory = descriptions.out_of_memory(code, subcode)
            yield Entry(
                "held",
                f"{counted(count, 'job')} {descriptions.hold_cause(code or 0, subcode or 0)}",
                reverse("jobs", query=query),
                reasons[latest],
                "Release with more memory" if memory else "Release",
                reverse("act-on-jobs", args=["more-memory" if memory else "release"], query=query),
            )
    if len(causes) > HOLD_CAUSES_SHOWN:
        rest = sum(count for _, _, count, _ in causes[HOLD_CAUSES_SHOWN:])
        yield Entry(
            "held",
            f"{counted(rest, 'job')} held for other causes",
            reverse("jobs", query={"state": "held"} | query_for(source)),
        )


def failures(user: User, source: Source = sources.OWN) -> Iterator[Entry]:
    """Submissions with recent failed jobs or a failed DAG, unless dismissed, retried or submitted again."""
    since = time.time() - FAILURES_SECONDS
    failing = Submission.objects.filter(Q(finished_at=None) | Q(finished_at__gt=since), failed__gt=0)
    resubmitted = Exists(rescue.runs_after(OuterRef).exclude(submission=OuterRef("submission_id")))
    recovered = Dag.objects.filter(Q(exit_code=0) | resubmitted, submission=OuterRef("id"), parent=None)
    failing = failing.filter(failed__gt=F("failures_dismissed")).exclude(Exists(recovered))
    dags = failed_dags().filter(~Exists(rescue.runs_after(OuterRef)), ended_at__gt=since, dismissed=False)
    failed_ids = failing.values("id").union(dags.values("submission"))
    own = source.submissions().filter(access.controlled_by(user), id__in=failed_ids)
    found = list(own.select_related("owner").order_by("-id")[: SHOWN + 1])
    for submission in found[:SHOWN]:
        title = f"{submission.failed:,} of {counted(submission.size, 'job')} failed in {submission.name}"
        url = reverse("submission", args=[submission.id], query={"state": "failed"})
        if submission.failed <= submission.failures_dismissed:
            title = f"The DAG {submission.name} failed"
            url = reverse("submission", args=[submission.id])
        detail = f"Submitted by {submission.owner} {relative(time.time() - submission.created_at)}"
        dismiss_url = reverse("dismiss-failures", args=[submission.id], query={"failed": submission.failed})
        yield Entry("failed", title, url, detail, dismiss_url=dismiss_url)
    if len(found) > SHOWN:
        yield Entry(
            "failed",
            "More submissions have failures",
            reverse("submissions", query={"show": "failed"} | query_for(source)),
        )


def restored_copy(user: User) -> Iterator[Entry]:
    if reason := standby.reason():
        url = reverse("admin:take-over" if user.is_superuser else "status")
        yield Entry("held", "This copy of the pool waits for an admin", url, f"{reason} {standby.MEANING}")


def lost_machines(user: User) -> Iterator[Entry]:
    silent = Q(connection="", leaving=False, lease_ends_at__isnull=False)
    gone = Machine.objects.exclude_removed().filter(Q(lost=True) | silent)
    found = list(gone.order_by("-last_contact")[: SHOWN + 1])
    for machine in found[:SHOWN]:
        heard = f"Last heard from {relative(time.time() - (machine.last_contact or 0))}"
        if machine.lost:
            title = f"The machine {machine.name} is lost"
            effect = "Its jobs went back to the queue"
        else:
            title = f"The machine {machine.name} is not answering"
            effect = "Its jobs may still be running"
        yield Entry("failed", title, reverse("machine", args=[machine.name]), f"{heard}. {effect}.")
    if len(found) > SHOWN:
        yield Entry("failed", "More machines are lost or not answering", reverse("machines"))


def faulty_machines(user: User) -> Iterator[Entry]:
    faulty = Machine.objects.filter(Q(faults__isnull=False) | Q(log_errors__isnull=False))
    machines = list(faulty.only("name", "faults", "log_errors").order_by("name"))
    set_aside = [entry for machine in machines for entry in _set_aside(user, machine)]
    yield from set_aside[:SHOWN]
    if len(set_aside) > SHOWN:
        yield Entry("failed", "More machines are set aside", reverse("machines", fragment="set-aside"))
    yield from [entry for machine in machines for entry in _unwritten_logs(user, machine)][:SHOWN]


def _set_aside(user: User, machine: Machine) -> Iterator[Entry]:
    for fault in faults.faults_of(machine):
        is_shown = fault.confirmed or time.time() - fault.since > UNCONFIRMED_SECONDS
        if is_shown and (fault.owner_id is None or access.controls(user, fault.owner_id)):
            url = reverse("machine", args=[machine.name], fragment=f"fault-{fault.owner_id or 'all'}")
            detail = ". ".join(filter(None, (fault.reason, fault.detail, describe_retry(fault))))
            yield Entry("failed", f"The machine {machine.name} is {fault.scope}", url, detail)


def _unwritten_logs(user: User, machine: Machine) -> Iterator[Entry]:
    errors = log_errors.errors_of(machine)
    if own := [error for error in errors if access.operates(user) or error.account == user.unix_account]:
        title = f"{counted(len(own), 'user log')} on {machine.name} cannot be written"
        url = reverse("machine", args=[machine.name], fragment="user-logs")
        yield Entry("held", title, url, log_errors.sentence(own[0]))


def stuck_transfers(user: User) -> Iterator[Entry]:
    stuck = (
        Run.objects.open()
        .exclude(transfer_error="")
        .filter(access.controlled_by(user, "auto_cluster__owner"))
    )
    causes = stuck.values_list("transfer_error").annotate(count=Count("*"), first=Min("job"))
    for error, count, first in causes.order_by("-count", "first")[:SHOWN]:
        title = f"{counted(count, 'job')} waiting for a transfer that keeps failing"
        yield Entry("held", title, reverse("job", args=[job_label(first)]), error)


def unreachable_grid_jobs(user: User) -> Iterator[Entry]:
    unreachable = Launch.objects.open().filter(
        access.controlled_by(user), unreachable_since__isnull=False, job__away=True
    )
    groups = unreachable.values_list("resource", "trouble").annotate(count=Count("id"), latest=Max("job"))
    for resource, error, count, latest in groups.order_by("-count")[:SHOWN]:
        title = f"{counted(count, 'job')} cannot be seen at {resource}"
        yield Entry("held", title, reverse("job", args=[job_label(latest)]), error)


def looping_jobs(user: User) -> Iterator[Entry]:
    if count := only_controlled(user, Job.objects.filter(looping=True, in_queue=True)).count():
        title = f"{counted(count, 'job')} being held and released in a loop"
        detail = (
            "Their rules undo each other, so they have been slowed down. Each job's events show the rules."
        )
        yield Entry("held", title, reverse("jobs", query={"state": "queue", "cause": "loop"}), detail)


def hopeless_jobs(user: User) -> Iterator[Entry]:
    for stuck in why.stuck_submissions(user):
        title = f"{counted(stuck.count, 'job')} in {stuck.submission.name} can never run as things stand"
        yield Entry("failed", title, reverse("job", args=[stuck.job_label]), stuck.sentence)


_OF_THIS_POOL: list[Callable[[User], Iterable[Entry]]] = [
    restored_copy,
    lost_machines,
    faulty_machines,
    stuck_transfers,
    unreachable_grid_jobs,
    hopeless_jobs,
    looping_jobs,
]


def entries(user: User, source: Source = sources.OWN) -> list[Entry]:
    """What needs the user: their own jobs, or for an operator everyone's."""
    finders = _OF_THIS_POOL if source.has_agents else []
    found = [entry for find in finders for entry in find(user)]
    return [*found, *held_jobs(user, source), *failures(user, source)]
