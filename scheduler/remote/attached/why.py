"""Why a job of an attached HTCondor pool waits, judged from the mirror of its slots, limits and quotas."""

from __future__ import annotations

import time

from django.db.models import Count, Min

from caraway.errors import BadInput
from caraway.language.prose import counted
from caraway.language.submitters import SubmitterName
from caraway.language.values import lowered
from scheduler.accounts import access
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import with_clusters
from scheduler.models import AttachedPool, Job, RemoteSlot, State, Submission, User
from scheduler.models.jobs import job_label
from scheduler.models.submissions import Universe
from scheduler.negotiation.auto_clusters import matching_part
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.job_matcher import JobMatcher, fits
from scheduler.negotiation.planner.plan import Cause
from scheduler.negotiation.planner.snapshot import AutoCluster, Availability, Slot
from scheduler.negotiation.why.analysis import Analyser
from scheduler.negotiation.why.explanations import Explanation, require_waiting
from scheduler.negotiation.why.summaries import Waiting
from scheduler.negotiation.why.words import TITLES
from scheduler.remote.attached import standings

_RESOURCES = ("cpus", "memory", "disk", "gpus")


def explain(pool: AttachedPool, by: User, job: Job) -> Explanation:
    require_waiting(by, job)
    ad = JobAd(job)
    if ad.number("JobUniverse") != Universe.VANILLA:
        return Explanation(
            Cause.ELSEWHERE, f"It takes no slot of {pool}, and its schedd has yet to start it."
        )
    rows = pool.slots.in_bulk()
    catalogue = Catalogue([_as_planner_slot(row) for row in rows.values()], time.time())
    spellings = {name.lower(): name for row in rows.values() for name in row.ad} | {"requirements": "Start"}
    try:
        auto_cluster = AutoCluster(0, SubmitterName("", ""), matching_part(dict(ad), pool.job_attributes))
        matcher = JobMatcher(auto_cluster, catalogue, time.thread_time)
        survey = Analyser(matcher, catalogue, spellings).survey()
    except BadInput as error:
        sentence = f"It waits in {pool}, and its expressions cannot be judged here. {error}"
        return Explanation(Cause.ELSEWHERE, sentence)
    if survey.cause:
        return Explanation(survey.cause, survey.sentence, survey)
    if sentence := _limit_used_up(pool, ad):
        return Explanation(Cause.LIMIT, sentence, survey)
    if sentence := _quota_used_up(pool, ad):
        return Explanation(Cause.QUOTA, sentence, survey)
    for key in matcher.suitable & catalogue.open:
        slot = catalogue.slots[key]
        row = rows[key]
        free = {**slot.total, "cpus": row.cpus - row.used_cpus, "memory": row.memory_mb - row.used_memory_mb}
        if fits(matcher.evaluate(slot).requests, free):
            sentence = f"{row.machine} has room for it, and HTCondor has yet to match it."
            return Explanation(Cause.PENDING, sentence, survey)
    sentence = f"In {pool}, {counted(survey.open, 'machine')} could run it, and none has room."
    return Explanation(Cause.BUSY, sentence, survey)


def summarise(pool: AttachedPool, by: User, submission: Submission) -> list[Waiting]:
    """The submission's idle jobs as one entry, since the mirror does not learn HTCondor's refusals."""
    if not submission.idle:
        return []
    without_dagman = submission.clusters.exclude(universe=Universe.SCHEDULER)
    idle = submission.jobs.filter(state=State.IDLE, cluster__in=without_dagman)
    count, first = idle.aggregate(Count("id"), Min("id")).values()
    if not count:
        return []
    sentence = f"{TITLES[Cause.ELSEWHERE]}."
    if access.controls(by, submission.owner_id):
        for job in with_clusters(Job.objects.filter(id=first, state=State.IDLE)):
            sentence = explain(pool, by, job).sentence
    return [Waiting(Cause.ELSEWHERE, count, job_label(first), sentence)]


def _as_planner_slot(row: RemoteSlot) -> Slot:
    ad = lowered(row.ad)
    ad["requirements"] = ad.get("start", "true")
    total = {name: int(ad[name]) for name in _RESOURCES}
    availability = Availability.DRAINING if row.state == "Drained" else Availability.OPEN
    return Slot(row.id, row.machine, ad, total, row.partitionable, availability=availability)


def _limit_used_up(pool: AttachedPool, ad: JobAd) -> str:
    """A sentence about the concurrency limit that has no room for the job, if there is one."""
    needed = standings.limits_needed(ad.value("ConcurrencyLimits"))
    if not needed:
        return ""
    for limit in standings.limits(pool):
        if limit.name in needed and limit.used + needed[limit.name] > limit.size:
            return f"The limit {limit.name} is used up: {limit.used:g} of {limit.size:g} are in use."
    return ""


def _quota_used_up(pool: AttachedPool, ad: JobAd) -> str:
    """A sentence about the group whose quota has no room for the job, if there is one."""
    submitter = f"{ad.text('AccountingGroup') or ''}.".lower()
    cpus = ad.number("RequestCpus") or 1
    for group in standings.groups(pool):
        is_member = submitter.startswith(f"{group.name.lower()}.")
        may_exceed = group.accept_surplus or group.autoregroup
        if is_member and not may_exceed and group.used + cpus > group.quota:
            return f"The group {group.name} uses {group.used:g} of its quota of {group.quota:g}."
    return ""
