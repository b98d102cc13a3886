"""Held jobs under Needs attention. A line is one owner's jobs, held for one cause by one person."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from django.db.models import Count, Max
from django.urls import reverse

from caraway.language.prose import counted
from caraway.protocol.hold_codes import HoldCode
from console.jobs import descriptions
from console.jobs.filters import only_controlled
from console.jobs.hold_causes import HoldCause
from console.overview.entries import Entry, Window
from console.remote.addresses import query_for
from scheduler.jobs import reasons
from scheduler.models import Dag, Job, User
from scheduler.models.jobs import FIRST_MIRRORED_KEY, JobQuerySet
from scheduler.remote.sources import Source
from scheduler.submit import reruns

MOST_SPLIT = 10_000  # of one owner's jobs. No index has who held a job, so each of them must be read


@dataclass(frozen=True)
class _Group:
    code: int
    subcode: int
    owner_id: int
    count: int
    latest: int
    """The key of its newest job."""
    has_others: bool = False
    """Whether other people have held jobs of the same owner."""


def held_jobs(user: User, source: Source, window: Window) -> Iterator[Entry]:
    held = only_controlled(user, source.jobs(by_index=False).filter(hold_code__isnull=False))
    rows = held.values_list("hold_code", "hold_subcode", "owner").annotate(count=Count("*"), latest=Max("id"))
    groups = [_Group(code or 0, subcode or 0, *rest) for code, subcode, *rest in rows]
    groups = _split_by_holder(held, [group for group in groups if group.code != HoldCode.SpoolingInput])
    shown = window.cut(sorted(groups, key=lambda group: (-group.count, -group.latest)))
    newest = Job.objects.published().filter(id__in=[group.latest for group in shown])
    examples = {job.id: job for job in newest.select_related("owner")}
    rerunnable = reruns.rerunnable_holds(examples.values())
    dags = Dag.objects.filter(submission__in=[examples[key].submission_id for key in rerunnable])
    with_dags = set(dags.values_list("submission", flat=True))
    for group in shown:
        if job := examples.get(group.latest):
            entry = _entry(user, source, group, job.owner.username, job.hold_reason)
            if job.id in rerunnable:
                entry = _with_rerun(entry, group, job, in_dag=job.submission_id in with_dags)
            yield entry


def _split_by_holder(held: JobQuerySet, groups: list[_Group]) -> list[_Group]:
    """Divide the jobs that are held on request by who asked, so that nobody undoes another's hold unawares.

    A group that is too large stays whole, and its button releases only the holds of its newest job's holder.
    """
    requested = [group for group in groups if group.code == HoldCode.UserRequest]
    too_many = {group.owner_id for group in requested if group.count > MOST_SPLIT}
    owners = {group.owner_id for group in requested if group.count > 1} - too_many
    jobs = held.filter(hold_code=HoldCode.UserRequest, owner__in=owners)
    rows = jobs.values_list("hold_subcode", "owner", "hold_reason").annotate(
        count=Count("*"), latest=Max("id")
    )
    parts = defaultdict[tuple[int, int], dict[str, _Group]](dict)  # by subcode and owner, then by holder
    for subcode, owner_id, reason, count, latest in rows:
        by_holder = parts[subcode or 0, owner_id]
        holder = _holder(latest, reason)
        part = by_holder.get(holder) or _Group(HoldCode.UserRequest, subcode or 0, owner_id, 0, 0)
        by_holder[holder] = replace(part, count=part.count + count, latest=max(part.latest, latest))
    whole = [group for group in groups if group.code != HoldCode.UserRequest or group.owner_id not in owners]
    return whole + [
        replace(part, has_others=len(by_holder) > 1)
        for by_holder in parts.values()
        for part in by_holder.values()
    ]


def _holder(key: int, reason: str) -> str:
    return reasons.user_of(reason, mirrored=key >= FIRST_MIRRORED_KEY)


def _entry(user: User, source: Source, group: _Group, owner: str, reason: str) -> Entry:
    holder = _holder(group.latest, reason) if group.code == HoldCode.UserRequest else ""
    whose = "" if owner == user.username else f" of {owner}"
    by = f" by {holder}" if holder and (holder != owner or group.has_others) else ""
    title = f"{counted(group.count, 'job')}{whose} {descriptions.hold_cause(group.code, group.subcode)}{by}"
    cause = HoldCause(group.code, group.subcode, holder)
    query = {"state": "held", "cause": str(cause), "owner": owner} | query_for(source)
    entry = Entry("held", title, reverse("jobs", query=query), reason)
    if group.has_others and not holder:  # no filter picks out just these
        return entry
    if descriptions.out_of_memory(group.code, group.subcode):
        action, name = "Release with more memory", "more-memory"
    else:
        action, name = "Release", "release"
    return replace(entry, action=action, action_url=reverse("act-on-jobs", args=[name], query=query))


def _with_rerun(entry: Entry, group: _Group, job: Job, in_dag: bool) -> Entry:
    """A rerun is of one submission, the newest job's, which is named if the line may have others."""
    which = f" in #{job.submission_id}" if group.count > 1 else ""
    if in_dag:
        return replace(entry, link=f"Retry{which}", link_url=reverse("submission", args=[job.submission_id]))
    url = reverse("submit", query={"from": job.label, "failed": ""})
    return replace(entry, link=f"Rerun failed{which}", link_url=url)
