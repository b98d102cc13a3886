"""Why a job of an attached HTCondor pool waits, judged from the mirror of its slots, limits and quotas."""

from __future__ import annotations

import time

from caraway.errors import BadInput
from caraway.language.prose import counted
from caraway.language.submitters import SubmitterName
from caraway.language.values import lowered
from scheduler.jobs.ads import JobAd
from scheduler.models import AttachedPool, Job, RemoteSlot
from scheduler.models.submissions import Universe
from scheduler.negotiation.auto_clusters import matching_part
from scheduler.negotiation.planner.job_matcher import Catalogue, JobMatcher, fits
from scheduler.negotiation.planner.plan import Cause
from scheduler.negotiation.planner.snapshot import AutoCluster, Availability, Slot
from scheduler.negotiation.why.surveys import Survey, Surveyor
from scheduler.remote.attached import standings

_RESOURCES = ("cpus", "memory", "disk", "gpus")


def _planners_view(slot: RemoteSlot) -> Slot:
    ad = lowered(slot.ad)
    total = {name: int(ad[name]) for name in _RESOURCES}
    availability = Availability.DRAINING if slot.state == "Drained" else Availability.OPEN
    ad["requirements"] = ad.get("start", "true")
    return Slot(slot.id, slot.machine, ad, total, slot.partitionable, availability=availability)


def explain(job: Job) -> tuple[Cause, str, Survey | None]:
    pool, ad = AttachedPool.objects.get(submissions=job.submission_id), JobAd(job)
    if ad.number("JobUniverse") != Universe.VANILLA:
        return Cause.ELSEWHERE, f"It takes no slot of {pool}, and its schedd has yet to start it.", None
    rows = pool.slots.in_bulk()
    catalogue = Catalogue([_planners_view(slot) for slot in rows.values()], time.time())
    spellings = {name.lower(): name for slot in rows.values() for name in slot.ad} | {"requirements": "Start"}
    try:
        matcher = JobMatcher(
            AutoCluster(0, SubmitterName("", ""), matching_part(dict(ad), pool.job_attributes)),
            catalogue,
            time.thread_time,
        )
        survey = Surveyor(matcher, catalogue, spellings).survey()
    except BadInput as error:
        return (
            Cause.ELSEWHERE,
            f"It waits in {pool}, and its expressions cannot be judged here. {error}",
            None,
        )
    if survey.cause:
        return survey.cause, survey.sentence, survey
    if obstacle := _obstacle(pool, ad):
        return *obstacle, survey
    for key in matcher.suitable & catalogue.open:
        slot, row = catalogue.slots[key], rows[key]
        free = {**slot.total, "cpus": row.cpus - row.used_cpus, "memory": row.memory_mb - row.used_memory_mb}
        if fits(matcher.verdict(slot).requests, free):
            return Cause.PENDING, f"{row.machine} has room for it, and HTCondor has yet to match it.", survey
    return (
        Cause.BUSY,
        f"In {pool}, {counted(survey.open, 'machine')} could run it, and none has room.",
        survey,
    )


def _obstacle(pool: AttachedPool, ad: JobAd) -> tuple[Cause, str] | None:
    needs = standings.limits_of(ad.value("ConcurrencyLimits"))
    for limit in standings.limits(pool) if needs else ():
        if limit.name in needs and limit.used + needs[limit.name] > limit.size:
            return (
                Cause.LIMIT,
                f"The limit {limit.name} is used up: {limit.used:g} of {limit.size:g} are in use.",
            )
    charged = f"{ad.text('AccountingGroup') or ''}.".lower()
    for group in standings.groups(pool):
        is_bound = charged.startswith(f"{group.name.lower()}.") and not (
            group.accept_surplus or group.autoregroup
        )
        if is_bound and group.used + (ad.number("RequestCpus") or 1) > group.quota:
            return Cause.QUOTA, f"The group {group.name} uses {group.used:g} of its quota of {group.quota:g}."
    return None
