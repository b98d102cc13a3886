"""Names the cause for each auto-cluster that still has jobs waiting when all the slots have been given out."""

from __future__ import annotations

from caraway.language.submitters import SubmitterName
from scheduler.negotiation.planner.candidates import homes_of
from scheduler.negotiation.planner.job_matcher import Catalogue, JobMatcher
from scheduler.negotiation.planner.plan import Cause, Refusal
from scheduler.negotiation.planner.snapshot import Reservation
from scheduler.negotiation.planner.state import Backlog, Table


def mismatch(matcher: JobMatcher, catalogue: Catalogue) -> Cause | None:
    """Why no open slot could run the auto-cluster even if it were free, if none could."""
    steps = (
        (catalogue.current, Cause.NO_MACHINES),
        (matcher.large_enough, Cause.TOO_LARGE),
        (matcher.wanted, Cause.REQUIREMENTS),
        (matcher.willing, Cause.REFUSED),
        (matcher.suitable, Cause.ACCOUNT),
        (homes_of(matcher, catalogue), Cause.UNAVAILABLE),
    )
    return next((cause for slots, cause in steps if not slots), None)


def record(table: Table, owed: list[Reservation]) -> None:
    refusals = table.plan.refusals
    for key, backlog in table.backlogs.items():
        if backlog.left and (cause := mismatch(backlog.matcher, table.catalogue)):
            refusals[key] = Refusal(cause)
        elif backlog.left and (obstacle := table.obstacle(backlog)):
            refusals[key] = obstacle
    wanted: dict[SubmitterName, set[int]] = {}
    """The slots that each submitter waits for, strongest claim first."""
    for _, backlog in table.by_standing():
        rivals = (name for name, slots in wanted.items() if not slots.isdisjoint(backlog.homes))
        first = next(rivals, backlog.submitter)
        is_first = first == backlog.submitter
        refusal = _busy(table, backlog) if is_first else Refusal(Cause.FAIR_SHARE, str(first))
        if owed and _has_room(table, backlog):
            refusal = Refusal(Cause.YIELDING)
        refusals.setdefault(backlog.auto_cluster.id, refusal)
        wanted.setdefault(backlog.submitter, set()).update(backlog.homes)


def _busy(table: Table, backlog: Backlog) -> Refusal:
    """Names the resource that is short on every slot that has the cores, if there is one."""
    short: dict[str, float] | None = None
    with table.guarding(backlog.auto_cluster):
        for key in sorted(backlog.homes & table.inventory.with_room):
            free, requests = table.inventory.free[key], backlog.matcher.verdict(table.slots[key]).requests
            if requests["cpus"] <= free["cpus"]:
                short = {name: it for name, it in (short or requests).items() if it > free.get(name, 0)}
                if not short:
                    break
    return next((Refusal(Cause.BUSY, *lack) for lack in (short or {}).items()), Refusal(Cause.BUSY))


def _has_room(table: Table, backlog: Backlog) -> bool:
    """Whether it could start if nothing were reserved."""
    inventory = table.inventory
    with table.guarding(backlog.auto_cluster):
        slots = sorted(backlog.homes & inventory.with_room)
        matches = (inventory.terms(backlog.matcher, table.slots[key], inventory.free[key]) for key in slots)
        return any(match and table.may_start(backlog, match) for match in matches)
    return False
