"""Evicts runs: from machines that are being drained, and for jobs that a machine or fair share prefers."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Mapping

from caraway.language import classads
from caraway.language.submitters import SubmitterName
from caraway.language.values import Value, is_true, literal
from scheduler.negotiation.planner.expressions import (
    cached_scope,
    number_or_zero,
    reachable_items,
    with_amounts,
)
from scheduler.negotiation.planner.plan import Cause, Eviction, Match, Refusal
from scheduler.negotiation.planner.snapshot import Reservation, Resources, Run, Slot
from scheduler.negotiation.planner.state import CycleState, IdleJobs

PREEMPTION_ATTRIBUTES = frozenset(
    [f"{side}{name}" for side in ("submitter", "remote") for name in ("userprio", "userresourcesinuse")]
    + [f"{side}group{name}" for side in ("submitter", "remote") for name in ("", "quota", "resourcesinuse")]
    + ["remoteuser", "remoteowner", "accountinggroup", "jobstart", "totaljobruntime", "currentrank"]
    + ["enteredcurrentstate", "enteredcurrentactivity", "submitternegotiatinggroup", "remotenegotiatinggroup"]
)
"""What PREEMPTION_REQUIREMENTS and PREEMPTION_RANK can read, besides the slot and the waiting job."""
MAX_EVICTIONS = 200  # in one cycle, after which preemption begins on no further slot


def retires_at(state: CycleState, slot: Slot, run: Run) -> float:
    """When the run may get its soft signal, so as to be gone by the end of its retirement time."""
    job_ad = state.auto_clusters[run.auto_cluster].ad

    def agreed_seconds(slot_attribute: str, job_attribute: str) -> float:
        """What the slot offers, unless the job asks for less."""
        slot_scope = cached_scope(reachable_items([slot_attribute], slot.ad))
        job_scope = cached_scope(tuple(job_ad.items()))
        offered = number_or_zero(slot_scope.evaluate(f"MY.{slot_attribute}", job_scope))
        asked = classads.attribute(job_attribute, job_ad)
        return min(offered, max(0, asked)) if isinstance(asked, int | float) else offered

    retirement = agreed_seconds("maxjobretirementtime", "maxjobretirementtime")
    vacating = agreed_seconds("machinemaxvacatetime", "jobmaxvacatetime")
    return run.started + max(0, retirement - vacating)


def _evict_if_retired(state: CycleState, slot: Slot, run: Run, reason: str) -> None:
    if not run.stopping and retires_at(state, slot, run) <= max(state.now, run.started):
        state.plan.evictions.append(Eviction(run.id, reason))


def vacate_drained(state: CycleState) -> None:
    for slot in state.slots.values():
        if slot.vacate_reason:
            for run in slot.runs:
                _evict_if_retired(state, slot, run, slot.vacate_reason)


def preempt(state: CycleState, unmet_reservations: list[Reservation]) -> None:
    """Choose runs to evict for waiting jobs, and reserve their room for those jobs.

    Each cycle chooses afresh, so a run that is still retiring is spared if the need has passed.
    """
    if not state.policy.consider_preemption:
        return
    with_rank = {slot.id for slot in state.slots.values() if slot.runs and slot.ad.get("rank", "0") != "0"}
    if with_rank or state.policy.preemption_requirements or unmet_reservations:
        _Preemption(state, with_rank, unmet_reservations).add_to_plan()


class _Preemption:
    def __init__(self, state: CycleState, slots_with_rank: set[int], unmet: list[Reservation]) -> None:
        self._state = state
        self._shares = state.shares
        self._policy = state.policy
        self._slots_with_rank = slots_with_rank
        # The slots that an earlier cycle began to clear, each with the auto-cluster that it is for
        self._under_way = {(it.slot, it.auto_cluster) for it in unmet if it.preempting}
        self._free = {slot_id: dict(free) for slot_id, free in state.inventory.free.items()}
        self._victims: set[Run] = set()
        self._promised: list[tuple[IdleJobs, Match]] = []

    def add_to_plan(self) -> None:
        state = self._state
        for idle in sorted(state.matchable(), key=lambda it: (self._priority(it.submitter), it.start_order)):
            with state.isolating_errors(idle.auto_cluster):
                self._make_room_for(idle)
        # Until the victims have stopped, it is they who hold the slots
        for run in self._victims:
            self._shares.charge(run.submitter, run.weight, run.limits)
        for idle, match in self._promised:
            self._shares.refund(idle.submitter, match.weight, match.limits)
            machine = state.slots[match.slot].machine
            state.plan.refusals[idle.auto_cluster.id] = Refusal(Cause.PREEMPTING, machine)
        counts = Counter((match.slot, match.auto_cluster) for _, match in self._promised)
        for (slot_id, auto_cluster_id), jobs in counts.items():
            state.plan.reservations.append(Reservation(slot_id, auto_cluster_id, jobs, preempting=True))

    def _priority(self, name: SubmitterName) -> float:
        return self._shares.submitters[name].priority

    def _is_at_limit(self) -> bool:
        return len(self._state.plan.evictions) >= MAX_EVICTIONS

    def _is_leaving_for(self, idle: IdleJobs, slot: Slot, run: Run) -> bool:
        """Whether an earlier cycle evicted the run for these jobs."""
        return run.stopping and (slot.id, idle.auto_cluster.id) in self._under_way

    def _make_room_for(self, idle: IdleJobs) -> None:
        """Slots that are already being cleared for the jobs come first, then those with the best victims."""
        under_way = {slot_id for slot_id, for_id in self._under_way if for_id == idle.auto_cluster.id}
        slot_ids = idle.candidates
        if not self._policy.preemption_requirements:
            slot_ids &= self._slots_with_rank | under_way
        if self._is_at_limit():
            slot_ids &= under_way
        options = []
        for slot_id in slot_ids:
            if ranked := self._preemptible_runs(idle, self._state.slots[slot_id]):
                best_sort_key, _ = ranked[0]
                options.append((slot_id not in under_way, best_sort_key, slot_id, [run for _, run in ranked]))
        heapq.heapify(options)
        jobs = idle.count
        if self._state.catalogue.with_room:  # the rest are ordinary jobs once these have started
            jobs = min(jobs, self._state.room.places_left(idle.auto_cluster) or jobs)
        while options and jobs:
            is_new, _, slot_id, runs = heapq.heappop(options)
            slot = self._state.slots[slot_id]
            while jobs and not (is_new and self._is_at_limit()) and self._make_room_for_one(idle, slot, runs):
                jobs -= 1

    def _preemptible_runs(self, idle: IdleJobs, slot: Slot) -> list[tuple[tuple[float, ...], Run]]:
        """The slot's runs that may be evicted for these jobs, best victim first, each after its sort key."""
        rank = idle.matcher.evaluate(slot).machine_rank
        found = []
        for run in slot.runs:
            if run in self._victims or run.auto_cluster == idle.auto_cluster.id:
                continue
            if (
                self._is_leaving_for(idle, slot, run)
                or rank > run.machine_rank
                or (rank == run.machine_rank and self._wins_by_priority(idle, slot, run))
            ):
                preemption_rank = self._preemption_rank(idle, slot, run)
                found.append(((not run.stopping, run.machine_rank - rank, -preemption_rank, -run.id), run))
        return sorted(found, key=lambda pair: pair[0])

    def _preemption_rank(self, idle: IdleJobs, slot: Slot, run: Run) -> float:
        if self._policy.preemption_rank:
            return number_or_zero(self._evaluate(self._policy.preemption_rank, idle, slot, run))
        # HTCondor's default: the submitter with the worst priority, then the run that has done least
        return 1e6 * self._priority(run.submitter) - (self._state.now - run.started)

    def _wins_by_priority(self, idle: IdleJobs, slot: Slot, run: Run) -> bool:
        """The waiting job must also come first with the run gone, or the slot would only swing back."""
        condition = self._policy.preemption_requirements
        if not condition or self._priority(idle.submitter) >= self._priority(run.submitter):
            return False
        with self._shares.without_run(run.submitter, run.weight, run.limits):
            ours = self._state.precedence(idle)
            theirs = self._shares.precedence(run.submitter, run.weight, {})
        if ours is None or (theirs is not None and theirs <= ours):
            return False
        return is_true(self._evaluate(condition, idle, slot, run))

    def _make_room_for_one(self, idle: IdleJobs, slot: Slot, preemptible: list[Run]) -> bool:
        """Promise one job the room of as few of these runs as it needs. False if they cannot make room."""
        inventory = self._state.inventory
        evaluation = idle.matcher.evaluate(slot)
        free = dict(self._free[slot.id])
        victims: list[Run] = []
        usable = self._usable(idle, slot, free, victims)
        match = inventory.match(idle.matcher, slot, usable)
        for run in preemptible:
            if match:
                break
            lacking = [name for name, amount in evaluation.requests.items() if amount > usable[name]]
            freed = slot.taken_by(run.resources)
            free_after = {name: free.get(name, 0) + freed.get(name, 0) for name in [*free, *freed]}
            usable_after = self._usable(idle, slot, free_after, [*victims, run])
            would_help = not lacking or any(usable_after[name] > usable[name] for name in lacking)
            if run in self._victims or not would_help:
                continue
            if (
                self._is_leaving_for(idle, slot, run)
                or evaluation.machine_rank > run.machine_rank
                or self._wins_by_priority(idle, slot, run)
            ):
                victims.append(run)
                free, usable = free_after, usable_after
                match = inventory.match(idle.matcher, slot, usable)
        if match is None or not self._move_charge(idle, match, victims):
            return False
        self._free[slot.id] = {name: amount - match.resources.get(name, 0) for name, amount in free.items()}
        self._victims.update(victims)
        self._promised.append((idle, match))
        for run in victims:
            reason = self._reason(idle, slot, run, by_rank=evaluation.machine_rank > run.machine_rank)
            _evict_if_retired(self._state, slot, run, reason)
        return True

    def _usable(self, idle: IdleJobs, slot: Slot, free: Resources, victims: list[Run]) -> Resources:
        """What the job may take of so much. What a victim frees of the room for interactive jobs is kept."""
        if not slot.room:
            return free
        return self._state.room.open_to(idle.auto_cluster, slot, free, self._victims.union(victims))

    def _reason(self, idle: IdleJobs, slot: Slot, run: Run, by_rank: bool) -> str:
        if by_rank:
            return f"Preempted for a job of {idle.submitter}, which the RANK of {slot.machine} prefers."
        return (
            f"Preempted for {idle.submitter}, whose priority of {self._priority(idle.submitter):.6g} "
            f"is better than {self._priority(run.submitter):.6g}: "
            f"PREEMPTION_REQUIREMENTS = {self._policy.preemption_requirements} was true."
        )

    def _move_charge(self, idle: IdleJobs, match: Match, victims: list[Run]) -> bool:
        """Charge the waiting job in the victims' stead, unless a limit, quota or ceiling forbids that."""
        for run in victims:
            self._shares.refund(run.submitter, run.weight, run.limits)
        if self._state.may_start(idle, match):
            self._shares.charge(idle.submitter, match.weight, match.limits)
            return True
        for run in victims:
            self._shares.charge(run.submitter, run.weight, run.limits)
        return False

    def _evaluate(self, text: str, idle: IdleJobs, slot: Slot, run: Run) -> Value:
        """With the run's part of the slot as MY, and the waiting job as TARGET."""
        names = classads.target_references(text) | classads.own_references(text)
        items = reachable_items(names - PREEMPTION_ATTRIBUTES, self._state.catalogue.ad(slot))
        items = with_amounts(items, run.resources)
        values = self._preemption_attributes(idle, run)
        items += tuple((name, literal(values[name])) for name in sorted(names & PREEMPTION_ATTRIBUTES))
        return cached_scope(items).evaluate(text, cached_scope(idle.matcher.items))

    def _preemption_attributes(self, idle: IdleJobs, run: Run) -> Mapping[str, Value]:
        values: dict[str, Value] = {
            "totaljobruntime": int(self._state.now - run.started),
            "currentrank": run.machine_rank,
        }
        for attribute in ("remoteuser", "remoteowner", "accountinggroup"):
            values[attribute] = str(run.submitter)
        for attribute in ("jobstart", "enteredcurrentstate", "enteredcurrentactivity"):
            values[attribute] = int(run.started)
        for side, name in (("submitter", idle.submitter), ("remote", run.submitter)):
            group = self._shares.submitters[name].group
            values |= {
                f"{side}userprio": self._priority(name),
                f"{side}userresourcesinuse": self._shares.usage[name],
                f"{side}group": group,
                f"{side}negotiatinggroup": group,
                f"{side}groupquota": self._shares.tree.quota[group],
                f"{side}groupresourcesinuse": self._shares.group_usage[group],
            }
        return values
