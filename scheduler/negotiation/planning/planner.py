"""One negotiation, from a snapshot to a plan."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable

from scheduler.negotiation.planning import permits, preemption, refusals, reservations
from scheduler.negotiation.planning.plan import Match, Plan, Share
from scheduler.negotiation.planning.shares import Tier
from scheduler.negotiation.planning.snapshot import Snapshot, Turn
from scheduler.negotiation.planning.table import Line, Table

ALLOTMENT_ROUNDS = 3


def negotiate(snapshot: Snapshot, timer: Callable[[], float] = float) -> Plan:
    """The same snapshot gives the same plan. A timer serves only to give up on a shape that is too slow."""
    table = Table(snapshot, timer)
    demand = table.demand(table.waiting())
    table.shares.allot(demand)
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
    demand = table.demand(table.waiting())
    table.shares.allot(demand)
    return table.shares.of_groups(demand)


def _serve_allotments(table: Table, demand: dict[str, float]) -> None:
    """What a group was allotted for jobs that found no slot is allotted afresh."""
    stuck: set[Line] = set()
    for _ in range(ALLOTMENT_ROUNDS):
        stuck |= _serve(table, Tier.ALLOTMENT)
        live = [line for line in table.waiting() if line not in stuck]
        earlier, demand = demand, table.demand(live)
        if not live or demand == earlier:
            return
        table.shares.allot(demand)


def _serve(table: Table, tier: Tier) -> set[Line]:
    """Give out all that may be taken on these grounds. Returns the lines that had room but found no slot."""
    shares, stuck = table.shares, set()
    queues: defaultdict[str, list[tuple[Turn, int]]] = defaultdict(list)
    for line in table.waiting():
        heapq.heappush(queues[line.submitter], (line.turn, line.shape.id))
    order = sorted((shares.place(tier, name), queue[0], name) for name, queue in queues.items())
    while order:
        place, _, name = heapq.heappop(order)
        queue = queues[name]
        if place == shares.place(tier, name):
            line, room = table.lines[heapq.heappop(queue)[1]], shares.room(tier, name)
            if line.weight <= room:
                if not _start_one(table, line, room):
                    stuck.add(line)
                elif line.left:
                    heapq.heappush(queue, (line.turn, line.shape.id))
        if queue:
            heapq.heappush(order, (shares.place(tier, name), queue[0], name))
    return stuck


def _start_one(table: Table, line: Line, room: float) -> bool:
    def allowed(match: Match) -> bool:
        return match.weight <= room and not table.shares.spent_limit(match.limits)

    with table.guarding(line.shape):
        if match := table.inventory.best(line.suitor, allowed):
            table.start(line, match)
            return True
    return False
