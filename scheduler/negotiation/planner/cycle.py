"""One negotiation, from a snapshot to a plan."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable

from caraway.language.submitters import SubmitterName
from scheduler.negotiation.planner import permits, preemption, refusals, reservations
from scheduler.negotiation.planner.plan import Match, Plan, Share
from scheduler.negotiation.planner.shares import Tier
from scheduler.negotiation.planner.snapshot import Snapshot, Turn
from scheduler.negotiation.planner.state import Backlog, Table

ALLOTMENT_ROUNDS = 3


def negotiate(snapshot: Snapshot, timer: Callable[[], float] = float) -> Plan:
    """The same snapshot gives the same plan. A timer serves only to give up on an auto-cluster that is too slow."""
    table = Table(snapshot, timer)
    demand = table.allot()
    kept = reservations.honour(table)
    with reservations.charged(table, kept):
        _serve(table, Tier.FLOOR)
        _serve_allotments(table, demand)
        _serve(table, Tier.REGROUP)
        _serve(table, Tier.SURPLUS)

    table.shares.allot(demand)
    table.plan.shares = table.shares.of_groups(demand)
    refusals.record(table, kept)
    preemption.vacate(table)
    preemption.preempt(table, kept)
    reservations.reserve(table, kept)
    with reservations.charged(table, table.plan.reservations):
        permits.grant(table)
    return table.plan


def current_shares(snapshot: Snapshot, timer: Callable[[], float] = float) -> dict[str, Share]:
    """Each group's figures as they stand, with no slot given out."""
    table = Table(snapshot, timer)
    return table.shares.of_groups(table.allot())


def _serve_allotments(table: Table, demand: dict[str, float]) -> None:
    """What a group was allotted for jobs that found no slot is allotted afresh."""
    stuck: set[Backlog] = set()
    for _ in range(ALLOTMENT_ROUNDS):
        stuck |= _serve(table, Tier.ALLOTMENT)
        live = [backlog for backlog in table.waiting() if backlog not in stuck]
        earlier, demand = demand, table.demand(live)
        if not live or demand == earlier:
            return
        table.shares.allot(demand)


def _serve(table: Table, tier: Tier) -> set[Backlog]:
    """Give out all that may be taken on these grounds. Returns the backlogs that had room but no slot."""
    shares, stuck = table.shares, set()
    queues: defaultdict[SubmitterName, list[tuple[Turn, int]]] = defaultdict(list)
    for backlog in table.waiting():
        heapq.heappush(queues[backlog.submitter], (backlog.turn, backlog.auto_cluster.id))
    order = sorted((shares.place(tier, name), queue[0], name) for name, queue in queues.items())
    while order:
        place, _, name = heapq.heappop(order)
        queue = queues[name]
        if place == shares.place(tier, name):
            backlog, room = table.backlogs[heapq.heappop(queue)[1]], shares.room(tier, name)
            if backlog.weight <= room:
                if not _start_one(table, backlog, room):
                    stuck.add(backlog)
                elif backlog.left:
                    heapq.heappush(queue, (backlog.turn, backlog.auto_cluster.id))
        if queue:
            heapq.heappush(order, (shares.place(tier, name), queue[0], name))
    return stuck


def _start_one(table: Table, backlog: Backlog, room: float) -> bool:
    def allowed(match: Match) -> bool:
        return match.weight <= room and not table.shares.spent_limit(match.limits)

    with table.guarding(backlog.auto_cluster):
        if match := table.inventory.best(backlog.matcher, allowed):
            table.start(backlog, match)
            return True
    return False
