"""Why one job waits. The cause is the last cycle's refusal, unless matching the job again finds another."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from caraway.errors import BadInput, Conflict
from caraway.language.values import Ad, lowered
from scheduler.accounts import access
from scheduler.jobs import counts, deferral
from scheduler.jobs.ads import JobAd
from scheduler.models import AutoCluster, Job, Machine, State, User
from scheduler.models.submissions import Universe
from scheduler.negotiation.auto_clusters import AutoClusterIndex, matching_part
from scheduler.negotiation.configuration import load_policy
from scheduler.negotiation.local_universe import local_fault, local_obstacle
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.planner.plan import HOPELESS, MISMATCHES, Cause, Refusal
from scheduler.negotiation.planner.state import CycleState, IdleJobs
from scheduler.negotiation.snapshots import Machines, empty_snapshot, load_machines
from scheduler.negotiation.why.analysis import Analyser, Survey
from scheduler.negotiation.why.contention import Holder, holders_of, sentence_for
from scheduler.negotiation.why.fixes import CapCheck, Fix, change_job, reopen_machine
from scheduler.negotiation.why.words import HasCause

LARGE_POOL = 200  # machines
_WAITS_FOR_A_SLOT = (Cause.BUSY, Cause.FAIR_SHARE, Cause.INTERACTIVE_ROOM)


@dataclass(frozen=True)
class Explanation(HasCause):
    sentence: str
    survey: Survey | None = None
    holders: list[Holder] = field(default_factory=list)
    fix: Fix | None = None
    due_at: float | None = None
    """When a deferred job is to start."""
    passed_since: float | None = None
    """Since when smaller jobs have been passing it."""
    subject: str = ""
    """The limit, group, submitter, machine or resource that the cause is about."""


class Explainer:
    """Reads the machines once, for any number of jobs."""

    def __init__(self, by: User) -> None:
        self._by = by

    @cached_property
    def machines(self) -> Machines:
        return load_machines(with_runs=False)

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self.machines.slots, time.time())

    @cached_property
    def _spellings(self) -> dict[str, str]:
        written = {name.lower(): name for row in self.machines.slot_rows.values() for name in row.ad}
        return {name: written.get(name, name) for slot in self.machines.slots for name in slot.ad}

    def analyser(self, ad: Ad, owner: User) -> Analyser:
        auto_cluster = self.machines.auto_cluster_for(ad, owner)
        matcher = JobMatcher(auto_cluster, self._catalogue, time.thread_time)
        return Analyser(matcher, self._catalogue, self._spellings)

    def sentence(self, job: Job) -> str:
        """The sentence alone. In a large pool, a job that only waits for a free slot is not analysed."""
        if job.auto_cluster and job.auto_cluster.refusal and not job.auto_cluster.local_to_id:
            refusal = msgspec.convert(job.auto_cluster.refusal, Refusal)
            if refusal.cause in _WAITS_FOR_A_SLOT and Machine.objects.count() > LARGE_POOL:
                return sentence_for(refusal, [], None)
        return self.explain(job, with_fix=False).sentence

    def explain(self, job: Job, with_fix: bool = True) -> Explanation:
        if explanation := _not_negotiated(job):
            return explanation
        auto_cluster = job.auto_cluster or AutoClusterIndex().auto_cluster_of(job)
        refusal = Refusal(Cause.PENDING)
        if auto_cluster.refusal:
            refusal = msgspec.convert(auto_cluster.refusal, Refusal)
        if auto_cluster.local_to_id:
            return _explain_local(self.machines.rows[auto_cluster.local_to_id], job.owner, refusal)
        try:
            analyser = self.analyser(auto_cluster.ad, job.owner)
            survey = analyser.survey()
            if survey.cause or refusal.cause in MISMATCHES:  # the machines may have changed since the cycle
                refusal = Refusal(survey.cause or Cause.PENDING)
            fix = self._fix(analyser, refusal.cause, auto_cluster, job.owner) if with_fix else None
        except BadInput as error:
            return Explanation(Cause.REQUIREMENTS, f"It cannot be matched. {error}")
        holders = holders_of(refusal, analyser.matcher.suitable)
        sentence = survey.sentence or sentence_for(refusal, holders, survey.open)
        return Explanation(
            cause=refusal.cause,
            sentence=sentence,
            survey=survey,
            holders=holders,
            fix=fix,
            passed_since=refusal.passed_since,
            subject=refusal.subject,
        )

    def _fix(self, analyser: Analyser, cause: Cause, auto_cluster: AutoCluster, owner: User) -> Fix | None:
        """Only an operator is offered a machine, and only one whose agent is there to take the job."""
        if cause not in HOPELESS and cause != Cause.UNAVAILABLE:
            return None
        if cause == Cause.UNAVAILABLE and access.operates(self._by):
            present = (it for it in self.machines.rows.values() if it.connected and not it.leaving)
            if fix := reopen_machine(analyser, {it.name for it in present if it.mode != Machine.Mode.ON}):
                return fix
        return change_job(analyser, self._cap_check(auto_cluster, owner))

    def _cap_check(self, auto_cluster: AutoCluster, owner: User) -> CapCheck:
        snapshot, submitter = empty_snapshot(self.machines, auto_cluster, owner)
        state = CycleState(snapshot, time.thread_time)
        state.allot()

        def too_small_cap(matcher: JobMatcher) -> Refusal | None:
            job = IdleJobs(matcher, self._catalogue, state.room)
            refusal = state.shares.cap_refusal(submitter, job.weight, job.limits)
            return refusal if refusal and refusal.cause in HOPELESS else None

        return too_small_cap


def _not_negotiated(job: Job) -> Explanation | None:
    """The explanation for an idle job that the planner does not see, and otherwise None."""
    if not job.in_queue:
        sentence = "Its submission's max_idle or max_materialize keeps it back until earlier jobs make room."
        return Explanation(Cause.THROTTLED, sentence)
    if job.cluster.universe == Universe.GRID:
        return Explanation(Cause.ELSEWHERE, _awaited_at_grid_resource(job))
    if job.state == State.RUNNING:
        sentence = f"It has the slot {job.host}, and waits there for its start time."
        return Explanation(Cause.DEFERRED, sentence, due_at=deferral.start_time(JobAd(job)))
    if job.run and (job.run.is_prefetched or not job.run.stopping):  # or took its slot just now
        sentence = f"It is in line for {job.run.host}, behind jobs that should end at any moment."
        if not job.run.machine.connected:
            sentence = f"It is in line for {job.run.host}, until that machine is back or its lease ends."
        return Explanation(Cause.PREFETCHED, sentence)
    if job.run:
        return Explanation(Cause.STOPPING, f"Its last run, on {job.run.host}, has yet to stop.")
    if job.due_at > time.time():
        due_at = deferral.start_time(JobAd(job))
        return Explanation(Cause.DEFERRED, "Its start time has not come yet.", due_at=due_at)
    if job.cluster.universe == Universe.SCHEDULER:
        return Explanation(Cause.PENDING, "Its workflow is about to start.")
    return None


def _awaited_at_grid_resource(job: Job) -> str:
    launch = job.launches.filter(ended_at=None).first()
    if launch is None:
        return "It is about to be handed to its grid resource."
    if launch.trouble:
        return f"It waits for {launch.resource}: {launch.trouble}"
    if launch.closing:
        return f"Its last attempt, at {launch.resource}, has yet to stop."
    if not launch.remote_id:
        return f"It is being handed to {launch.resource}."
    return f"It has been handed to {launch.resource}, where {launch.remote_id} has yet to start."


def _explain_local(machine: Machine, owner: User, refusal: Refusal) -> Explanation:
    where = f"It runs only on its access point {machine.name}"
    account = owner.unix_account or None
    cause = local_obstacle(machine, account)
    if cause == Cause.UNAVAILABLE:
        return Explanation(cause, f"{where}, whose agent is not connected.")
    if cause == Cause.ACCOUNT:
        return Explanation(cause, f"{where}, but {machine.reported_accounts.refusal(account)}.")
    if fault := local_fault(machine, owner.id):
        return Explanation(Cause.UNAVAILABLE, f"{where}, which is {fault.summary}.")
    if refusal.cause == Cause.BUSY:
        return Explanation(Cause.BUSY, f"{where}, which already runs {refusal.size:g} local jobs, its most.")
    return Explanation(Cause.PENDING, f"{where}, and is about to start.")


def require_waiting(by: User, job: Job) -> None:
    """Raise unless the job is idle, and the user may be told why."""
    access.require_control(by, job)
    if (state := counts.state_of(job)) != "idle":
        raise Conflict(f"Job {job.label} is not waiting: it is {state}.")


def explain(by: User, job: Job) -> Explanation:
    """Why a job of this pool waits. For a job of any pool, ask its `Source`."""
    require_waiting(by, job)
    return Explainer(by).explain(job)


def preview(ad: Ad, owner: User) -> tuple[Survey, list[str]]:
    """Analyse a job that is not queued yet, and name the machines that suit it.

    Its ad must have passed the checks on expressions.
    """
    explainer = Explainer(owner)
    significant = explainer.machines.significant_attributes(load_policy())
    analyser = explainer.analyser(matching_part(lowered(ad), significant), owner)
    return analyser.survey(), analyser.machine_names(analyser.matcher.suitable)
