"""Evicts runs: from machines that are being drained, and for jobs that a machine or fair share prefers."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Mapping

from caraway.language import classads
from caraway.language.submitters import SubmitterName
from caraway.language.values import Value, is_true, literal
from scheduler.negotiation.planner.job_matcher import number, picked, scope, with_amounts
from scheduler.negotiation.planner.plan import Cause, Eviction, Match, Refusal
from scheduler.negotiation.planner.snapshot import Reservation, Run, Slot
from scheduler.negotiation.planner.state import Backlog, Table

FACTS = frozenset(
    [f"{side}{fact}" for side in ("submitter", "remote") for fact in ("userprio", "userresourcesinuse")]
    + [f"{side}group{fact}" for side in ("submitter", "remote") for fact in ("", "quota", "resourcesinuse")]
    + ["remoteuser", "remoteowner", "accountinggroup", "jobstart", "totaljobruntime", "currentrank"]
    + ["enteredcurrentstate", "enteredcurrentactivity", "submitternegotiatinggroup", "remotenegotiatinggroup"]
)
"""What PREEMPTION_REQUIREMENTS and PREEMPTION_RANK can read, besides the slot and the waiting job."""
MOST_A_CYCLE = 200


def retires_at(table: Table, slot: Slot, run: Run) -> float:
    """When the run may get its soft signal, so as to be gone by the end of its retirement time."""
    job = table.auto_clusters[run.auto_cluster].ad

    def agreed(machines: str, jobs: str) -> float:
        offered = number(
            scope(picked([machines], slot.ad)).evaluate(f"MY.{machines}", scope(tuple(job.items())))
        )
        asked = classads.attribute(jobs, job)
        return min(offered, max(0, asked)) if isinstance(asked, int | float) else offered

    retirement = agreed("maxjobretirementtime", "maxjobretirementtime")
    return run.started + max(0, retirement - agreed("machinemaxvacatetime", "jobmaxvacatetime"))


def _evict_when_retired(table: Table, slot: Slot, run: Run, reason: str) -> None:
    if run.stopping:
        return
    due, plan = retires_at(table, slot, run), table.plan
    if due <= max(table.now, run.started):
        plan.evictions.append(Eviction(run.id, reason))


def vacate(table: Table) -> None:
    for slot in table.slots.values():
        for run in slot.runs if slot.vacating else ():
            _evict_when_retired(table, slot, run, slot.vacating)


def preempt(table: Table, owed: list[Reservation]) -> None:
    """Worked out afresh each cycle, so a run that is still retiring is spared if the need has passed."""
    if not table.policy.consider_preemption:
        return
    ranked = {slot.id for slot in table.slots.values() if slot.runs and slot.ad.get("rank", "0") != "0"}
    if ranked or table.policy.preemption_requirements or owed:
        _Preemption(table, ranked, owed).run()


class _Preemption:
    def __init__(self, table: Table, ranked: set[int], owed: list[Reservation]) -> None:
        self.table, self.shares, self.policy = table, table.shares, table.policy
        self.ranked = ranked
        self.owed = {(r.slot, r.auto_cluster) for r in owed if r.preempting}
        self.free = {key: dict(free) for key, free in table.inventory.free.items()}
        self.victims: set[Run] = set()
        self.promised: list[tuple[Backlog, Match]] = []

    def run(self) -> None:
        table = self.table
        backlogs = sorted(
            table.waiting(), key=lambda backlog: (self._priority(backlog.submitter), backlog.turn)
        )
        for backlog in backlogs:
            with table.guarding(backlog.auto_cluster):
                self._make_room_for(backlog)
        for run in self.victims:
            self.shares.charge(run.submitter, run.weight, run.limits)
        for backlog, match in self.promised:
            self.shares.charge(backlog.submitter, match.weight, match.limits, -1)
            table.plan.refusals[backlog.auto_cluster.id] = Refusal(
                Cause.PREEMPTING, table.slots[match.slot].machine
            )
        jobs = Counter((match.slot, match.auto_cluster) for _, match in self.promised)
        table.plan.reservations += [Reservation(*key, count, preempting=True) for key, count in jobs.items()]

    def _priority(self, name: SubmitterName) -> float:
        return self.shares.submitters[name].priority

    def _make_room_for(self, backlog: Backlog) -> None:
        """Slots that are already being cleared for it come first, then those with the likeliest victims."""
        owed = {slot for slot, auto_cluster in self.owed if auto_cluster == backlog.auto_cluster.id}
        slots = backlog.homes if self.policy.preemption_requirements else backlog.homes & (self.ranked | owed)
        if self._full():
            slots &= owed
        options = []
        for key in slots:
            if candidates := self._candidates(backlog, self.table.slots[key]):
                options.append((key not in owed, candidates[0][0], key, [run for _, run in candidates]))
        heapq.heapify(options)
        left = backlog.left
        while options and left:
            fresh, _, key, runs = heapq.heappop(options)
            while left and not (fresh and self._full()) and self._clear(backlog, self.table.slots[key], runs):
                left -= 1

    def _full(self) -> bool:
        return len(self.table.plan.evictions) >= MOST_A_CYCLE

    def _candidates(self, backlog: Backlog, slot: Slot) -> list[tuple[tuple[float, ...], Run]]:
        """The runs that the auto-cluster may take the place of, likeliest first."""
        rank, found = backlog.matcher.verdict(slot).machine_rank, []
        for run in slot.runs:
            if run in self.victims or run.auto_cluster == backlog.auto_cluster.id:
                continue
            cleared = run.stopping and (slot.id, backlog.auto_cluster.id) in self.owed
            if (
                cleared
                or rank > run.machine_rank
                or (rank == run.machine_rank and self._outranks(backlog, slot, run))
            ):
                if self.policy.preemption_rank:
                    liking = number(self._evaluate(self.policy.preemption_rank, backlog, slot, run))
                else:
                    liking = 1e6 * self._priority(run.submitter) - (self.table.now - run.started)
                found.append(((not run.stopping, run.machine_rank - rank, -liking, -run.id), run))
        return sorted(found, key=lambda pair: pair[0])

    def _outranks(self, backlog: Backlog, slot: Slot, run: Run) -> bool:
        """By priority. The taker must have the better claim even so, or the slot would only swing back."""
        condition = self.policy.preemption_requirements
        if not condition or self._priority(backlog.submitter) >= self._priority(run.submitter):
            return False
        with self.shares.without(run.submitter, run.weight, run.limits):
            ours, theirs = self.table.standing(backlog), self.shares.standing(run.submitter, run.weight, {})
        if ours is None or (theirs is not None and theirs <= ours):
            return False
        return is_true(self._evaluate(condition, backlog, slot, run))

    def _clear(self, backlog: Backlog, slot: Slot, candidates: list[Run]) -> bool:
        """Promise one job the room of as few of the candidates as it needs."""
        verdict = backlog.matcher.verdict(slot)
        free, chosen = dict(self.free[slot.id]), []
        match = self.table.inventory.terms(backlog.matcher, slot, free)
        for run in candidates:
            if match:
                break
            short = [name for name, amount in verdict.requests.items() if amount > free[name]]
            if run in self.victims or (short and not any(run.resources.get(name) for name in short)):
                continue
            cleared = run.stopping and (slot.id, backlog.auto_cluster.id) in self.owed
            if cleared or verdict.machine_rank > run.machine_rank or self._outranks(backlog, slot, run):
                chosen.append(run)
                for name, amount in (run.resources if slot.partitionable else slot.total).items():
                    free[name] = free.get(name, 0) + amount
                match = self.table.inventory.terms(backlog.matcher, slot, free)
        if match is None or not self._recharge(backlog, match, chosen):
            return False
        self.free[slot.id] = {name: left - match.resources.get(name, 0) for name, left in free.items()}
        self.victims.update(chosen)
        self.promised.append((backlog, match))
        for run in chosen:
            if verdict.machine_rank > run.machine_rank:
                reason = (
                    f"Preempted for a job of {backlog.submitter}, which the RANK of {slot.machine} prefers."
                )
            else:
                reason = (
                    f"Preempted for {backlog.submitter}, whose priority of "
                    f"{self._priority(backlog.submitter):.6g} is better than "
                    f"{self._priority(run.submitter):.6g}: PREEMPTION_REQUIREMENTS = "
                    f"{self.policy.preemption_requirements} was true."
                )
            _evict_when_retired(self.table, slot, run, reason)
        return True

    def _recharge(self, backlog: Backlog, match: Match, victims: list[Run]) -> bool:
        """Move the charge from the victims to the taker, unless a limit, quota or ceiling forbids it."""
        for run in victims:
            self.shares.charge(run.submitter, run.weight, run.limits, -1)
        if self.shares.standing(backlog.submitter, match.weight, match.limits):
            self.shares.charge(backlog.submitter, match.weight, match.limits)
            return True
        for run in victims:
            self.shares.charge(run.submitter, run.weight, run.limits)
        return False

    def _evaluate(self, text: str, backlog: Backlog, slot: Slot, run: Run) -> Value:
        names = classads.target_references(text) | classads.own_references(text)
        items = with_amounts(picked(names - FACTS, self.table.catalogue.ad(slot)), run.resources)
        facts = self._facts(backlog, run)
        items += tuple((name, literal(facts[name])) for name in sorted(names & FACTS))
        return scope(items).evaluate(text, scope(backlog.matcher.items))

    def _facts(self, backlog: Backlog, run: Run) -> Mapping[str, Value]:
        facts: dict[str, Value] = {
            "totaljobruntime": int(self.table.now - run.started),
            "currentrank": run.machine_rank,
        }
        facts |= dict.fromkeys(("remoteuser", "remoteowner", "accountinggroup"), str(run.submitter))
        facts |= dict.fromkeys(
            ("jobstart", "enteredcurrentstate", "enteredcurrentactivity"), int(run.started)
        )
        for side, name in (("submitter", backlog.submitter), ("remote", run.submitter)):
            group = self.shares.submitters[name].group
            facts |= {
                f"{side}userprio": self._priority(name),
                f"{side}userresourcesinuse": self.shares.usage[name],
                f"{side}group": group,
                f"{side}negotiatinggroup": group,
                f"{side}groupquota": self.shares.tree.quota[group],
                f"{side}groupresourcesinuse": self.shares.group_usage[group],
            }
        return facts
