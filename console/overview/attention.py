"""The Needs attention list. To add a kind of entry, write a function like these and list it in KINDS."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from django.db.models import Count, Exists, F, Max, Min, OuterRef, Q
from django.urls import reverse

from caraway.errors import BadInput
from caraway.language.prose import counted
from console.common.text import relative
from console.jobs.filters import only_controlled
from console.machines.faults import describe_retry
from console.overview.entries import Entry, Window
from console.overview.holds import held_jobs
from console.remote.addresses import query_for
from scheduler import standby
from scheduler.accounts import access, unix_accounts
from scheduler.dags import rescue
from scheduler.execution import faults, log_errors
from scheduler.models import Dag, Job, Launch, Machine, Run, Submission, User
from scheduler.models.jobs import job_label
from scheduler.negotiation import why
from scheduler.operations.failures import failed_dags
from scheduler.remote import sources
from scheduler.remote.sources import Source

SHOWN = 5  # of each kind, on Overview
FAILURES_SECONDS = 86400  # how long a failure stays listed
UNCONFIRMED_SECONDS = 30  # how long a fault that is not confirmed goes unlisted


def failures(user: User, source: Source, window: Window) -> Iterator[Entry]:
    """Submissions with recent failed jobs or a failed DAG, unless dismissed, retried or submitted again."""
    since = time.time() - FAILURES_SECONDS
    failing = Submission.objects.filter(Q(finished_at=None) | Q(finished_at__gt=since), failed__gt=0)
    resubmitted = Exists(rescue.runs_after(OuterRef).exclude(submission=OuterRef("submission_id")))
    recovered = Dag.objects.filter(Q(exit_code=0) | resubmitted, submission=OuterRef("id"), parent=None)
    failing = failing.filter(failed__gt=F("failures_dismissed")).exclude(Exists(recovered))
    dags = failed_dags().filter(~Exists(rescue.runs_after(OuterRef)), ended_at__gt=since, dismissed=False)
    failed_ids = failing.values("id").union(dags.values("submission"))
    own = source.submissions().filter(access.controlled_by(user), id__in=failed_ids)
    for submission in window.cut(own.select_related("owner").order_by("-id")):
        title = f"{submission.failed:,} of {counted(submission.size, 'job')} failed in {submission.name}"
        url = reverse("submission", args=[submission.id], query={"state": "failed"})
        if submission.failed <= submission.failures_dismissed:
            title = f"The DAG {submission.name} failed"
            url = reverse("submission", args=[submission.id])
        detail = f"Submitted by {submission.owner} {relative(time.time() - submission.created_at)}"
        dismiss_url = reverse("dismiss-failures", args=[submission.id], query={"failed": submission.failed})
        yield Entry("failed", title, url, detail, dismiss_url=dismiss_url)


def restored_copy(user: User, source: Source, window: Window) -> Iterator[Entry]:
    if reason := standby.reason():
        url = reverse("admin:take-over" if user.is_superuser else "status")
        yield Entry("held", "This copy of the pool waits for an admin", url, f"{reason} {standby.MEANING}")


def refused_account(user: User, source: Source, window: Window) -> Iterator[Entry]:
    """Tells a newcomer before their first job. Any other refusal shows with the jobs that it stops."""
    if not user.unix_account and (cause := unix_accounts.refusal(user)):
        yield Entry("held", "No machine will run your jobs", reverse("account"), cause)


def lost_machines(user: User, source: Source, window: Window) -> Iterator[Entry]:
    silent = Q(connection="", leaving=False, lease_ends_at__isnull=False)
    gone = Machine.objects.exclude_removed().filter(Q(lost=True) | silent)
    for machine in window.cut(gone.order_by("-last_contact", "id")):
        heard = f"Last heard from {relative(time.time() - (machine.last_contact or 0))}"
        if machine.lost:
            title = f"The machine {machine.name} is lost"
            effect = "Its jobs went back to the queue"
        else:
            title = f"The machine {machine.name} is not answering"
            effect = "Its jobs may still be running"
        entry = Entry("failed", title, reverse("machine", args=[machine.name]), f"{heard}. {effect}.")
        if access.operates(user):
            entry = replace(entry, action="Remove", action_url=reverse("machine-remove", args=[machine.name]))
        yield entry


def set_aside_machines(user: User, source: Source, window: Window) -> list[Entry]:
    faulty = Machine.objects.exclude_removed().filter(faults__isnull=False)
    machines = faulty.only("name", "faults").order_by("name")
    return window.cut([entry for machine in machines for entry in _set_aside(user, machine)])


def unwritten_logs(user: User, source: Source, window: Window) -> list[Entry]:
    machines = Machine.objects.filter(log_errors__isnull=False).only("name", "log_errors").order_by("name")
    return window.cut([entry for machine in machines for entry in _unwritten_logs(user, machine)])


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


def stuck_transfers(user: User, source: Source, window: Window) -> Iterator[Entry]:
    stuck = (
        Run.objects.open()
        .exclude(transfer_error="")
        .filter(access.controlled_by(user, "auto_cluster__owner"))
    )
    causes = stuck.values_list("transfer_error").annotate(count=Count("*"), first=Min("job"))
    for error, count, first in window.cut(causes.order_by("-count", "first")):
        title = f"{counted(count, 'job')} waiting for a transfer that keeps failing"
        yield Entry("held", title, reverse("job", args=[job_label(first)]), error)


def unreachable_grid_jobs(user: User, source: Source, window: Window) -> Iterator[Entry]:
    unreachable = Launch.objects.open().filter(
        access.controlled_by(user), unreachable_since__isnull=False, job__away=True
    )
    groups = unreachable.values_list("resource", "trouble").annotate(count=Count("id"), latest=Max("job"))
    for resource, error, count, latest in window.cut(groups.order_by("-count", "latest")):
        title = f"{counted(count, 'job')} cannot be seen at {resource}"
        yield Entry("held", title, reverse("job", args=[job_label(latest)]), error)


def looping_jobs(user: User, source: Source, window: Window) -> Iterator[Entry]:
    if count := only_controlled(user, Job.objects.filter(looping=True, in_queue=True)).count():
        title = f"{counted(count, 'job')} being held and released in a loop"
        detail = (
            "Their rules undo each other, so they have been slowed down. Each job's events show the rules."
        )
        yield Entry("held", title, reverse("jobs", query={"state": "queue", "cause": "loop"}), detail)


def hopeless_jobs(user: User, source: Source, window: Window) -> Iterator[Entry]:
    for stuck in why.stuck_submissions(user, window.cut):
        title = f"{counted(stuck.count, 'job')} in {stuck.submission.name} can never run as things stand"
        yield Entry("failed", title, reverse("job", args=[stuck.job_label]), stuck.sentence)


class Kind(NamedTuple):
    find: Callable[[User, Source, Window], Iterable[Entry]]
    heading: str
    needs_agents: bool = True
    """Whether it concerns only this pool, and no attached one."""


KINDS = {
    "standby": Kind(restored_copy, "Standby"),
    "account": Kind(refused_account, "Your account"),
    "lost": Kind(lost_machines, "Machines that are lost or not answering"),
    "set_aside": Kind(set_aside_machines, "Machines that are set aside"),
    "logs": Kind(unwritten_logs, "Machines with user logs that cannot be written"),
    "transfers": Kind(stuck_transfers, "Errors that keep transfers from working"),
    "grid": Kind(unreachable_grid_jobs, "Errors at grid resources"),
    "hopeless": Kind(hopeless_jobs, "Submissions with jobs that can never run"),
    "looping": Kind(looping_jobs, "Jobs in a loop"),
    "held": Kind(held_jobs, "Groups of held jobs", needs_agents=False),
    "failed": Kind(failures, "Submissions with failures", needs_agents=False),
}


def of_kind(name: str, user: User, source: Source, window: Window) -> list[Entry]:
    """The entries of one kind that are in the window, which is told how many more there are."""
    if name not in KINDS:
        raise BadInput(f"The kind must be one of {', '.join(KINDS)}.")
    kind = KINDS[name]
    if kind.needs_agents and not source.has_agents:
        return []
    return [replace(entry, kind=name) for entry in kind.find(user, source, window)]


def entries(user: User, source: Source = sources.OWN, size: int = SHOWN) -> list[Entry]:
    """What needs the user: their own jobs, or for an operator everyone's.

    After `size` entries of a kind comes one that counts the rest, and leads to them.
    """
    found = []
    for name, kind in KINDS.items():
        window = Window(size)
        found += of_kind(name, user, source, window)
        if window.more:
            url = reverse("attention", query={"kind": name} | query_for(source))
            title = f"{kind.heading}: {window.more:,} more"
            found.append(Entry("unknown", title, url, kind=name, more=window.more))
    return found
