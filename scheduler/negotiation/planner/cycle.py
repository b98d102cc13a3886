"""The steps of one negotiation cycle, from a snapshot to a plan."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable

from caraway.language.submitters import SubmitterName
from scheduler.negotiation.planner import permits, preemption, refusals, reservations
from scheduler.negotiation.planner.plan import Match, Plan, Share
from scheduler.negotiation.planner.shares import Tier
from scheduler.negotiation.planner.snapshot import Snapshot, StartOrder
from scheduler.negotiation.planner.state import CycleState, IdleJobs

ALLOTMENT_ROUNDS = 3


def negotiate(snapshot: Snapshot, timer: Callable[[], float] = float) -> Plan:
    """The same snapshot gives the same plan. The timer serves only to give up on slow expressions."""
    state = CycleState(snapshot, timer)
    demand = state.allot()
    unmet_reservations = reservations.start_reserved_jobs(state)
    with reservations.charged_in_advance(state, unmet_reservations):
        _serve(state, Tier.FLOOR)
        _serve_allotments(state, demand)
        _serve(state, Tier.REGROUP)
        _serve(state, Tier.SURPLUS)

    state.shares.allot(demand)
    state.plan.shares = state.shares.group_shares(demand)
    refusals.record(state, unmet_reservations)
    preemption.vacate_drained(state)
    preemption.preempt(state, unmet_reservations)
    reservations.reserve(state, unmet_reservations)
    with reservations.charged_in_advance(state, state.plan.reservations):
        permits.grant(state)
    return state.plan


def current_shares(snapshot: Snapshot, timer: Callable[[], float] = float) -> dict[str, Share]:
    """Each group's figures as they stand, with no slot given out."""
    state = CycleState(snapshot, timer)
    return state.shares.group_shares(state.allot())


def _serve_allotments(state: CycleState, demand: dict[str, float]) -> None:
    """Serve the groups their allotments. What was allotted for jobs that found no slot is allotted again."""
    without_slot: set[IdleJobs] = set()
    for _ in range(ALLOTMENT_ROUNDS):
        without_slot |= _serve(state, Tier.ALLOTMENT)
        remaining = [idle for idle in state.matchable() if idle not in without_slot]
        earlier_demand = demand
        demand = state.demand(remaining)
        if not remaining or demand == earlier_demand:
            return
        state.shares.allot(demand)


def _serve(state: CycleState, tier: Tier) -> set[IdleJobs]:
    """Start all the jobs that this tier allows, one at a time, each for the submitter who is first by then.

    Returns the auto-clusters that it allowed, but that found no slot.
    """
    shares = state.shares
    without_slot = set()
    # A heap of each submitter's auto-clusters, and a heap of the submitters
    queues: defaultdict[SubmitterName, list[tuple[StartOrder, int]]] = defaultdict(list)
    for idle in state.matchable():
        heapq.heappush(queues[idle.submitter], (idle.start_order, idle.auto_cluster.id))
    submitters = sorted((shares.precedence_in(tier, name), queue[0], name) for name, queue in queues.items())
    while submitters:
        precedence, _, name = heapq.heappop(submitters)
        queue = queues[name]
        if precedence == shares.precedence_in(tier, name):  # else it has worsened, and is only pushed back
            _, auto_cluster_id = heapq.heappop(queue)
            idle = state.idle_jobs[auto_cluster_id]
            headroom = shares.headroom(tier, name)
            if idle.weight <= headroom:
                if not _start_one(state, idle, headroom):
                    without_slot.add(idle)
                elif idle.count:
                    heapq.heappush(queue, (idle.start_order, auto_cluster_id))
        if queue:
            heapq.heappush(submitters, (shares.precedence_in(tier, name), queue[0], name))
    return without_slot


def _start_one(state: CycleState, idle: IdleJobs, headroom: float) -> bool:
    def is_allowed(match: Match) -> bool:
        return match.weight <= headroom and not state.shares.exhausted_limit(match.limits)

    with state.isolating_errors(idle.auto_cluster):
        if match := state.inventory.best_match(idle.matcher, is_allowed):
            state.start(idle, match)
            return True
    return False
