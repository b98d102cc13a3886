"""Whether an auto-cluster and a slot accept each other, and on what terms.

An evaluation costs far more than a look-up. So each expression is evaluated once for all the auto-clusters
and slots that agree in what it reads, and requests for resources are compared as numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.clauses import clauses, joined
from caraway.language.concurrency import parse_limits
from caraway.language.gpu_conditions import gpu_condition_for_slots
from caraway.language.interactive import is_interactive
from caraway.language.values import Expr, Value, constant, is_true
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.expressions import (
    AdItems,
    CachedExpression,
    SlotView,
    SlotViews,
    number_or_zero,
)
from scheduler.negotiation.planner.requests import resource_compared_by
from scheduler.negotiation.planner.snapshot import STANDARD_RESOURCES, AutoCluster, Resources, Slot

MAX_EVALUATION_SECONDS = 2  # for all of one auto-cluster's expressions, in one cycle


def fits(requests: Resources, free: Resources) -> bool:
    return all(amount <= free.get(name, 0) for name, amount in requests.items())


@dataclass(frozen=True)
class Evaluation:
    """The values of a job's and a slot's expressions, each against the other."""

    job_accepts: bool
    """Whether the job's requirements are met, leaving out the clauses that compare its requests."""
    slot_accepts: bool
    requests: Resources
    limits: Resources
    job_rank: float
    machine_rank: float

    def matches(self, free: Resources) -> bool:
        return self.job_accepts and self.slot_accepts and fits(self.requests, free)


class JobMatcher:
    """Matches one auto-cluster with the slots. Raises BadInput for expressions that are unsafe or too slow.

    Each of these sets of slots is part of the one before: `large_enough`, `accepted_by_job`,
    `accepted_by_both`, `accepted_by_agent`, `suitable`, `candidates`. They take each slot to be wholly free.
    """

    def __init__(
        self, auto_cluster: AutoCluster, catalogue: Catalogue, timer: Callable[[], float] = float
    ) -> None:
        self.auto_cluster = auto_cluster
        self._catalogue = catalogue
        self._timer = timer
        ad = auto_cluster.ad
        self.is_interactive = is_interactive(ad)

        self.clauses = clauses(ad.get("requirements", "true"))
        if "requiregpus" in ad:
            self.clauses += clauses(gpu_condition_for_slots(ad["requiregpus"], frozenset(ad)))
        compared = {clause: resource_compared_by(clause) for clause in self.clauses}
        self.size_clauses = {clause: name for clause, name in compared.items() if name in catalogue.resources}
        """The clauses that compare a request with a slot's amount, each with its resource."""
        self._other_clauses = joined([clause for clause in self.clauses if clause not in self.size_clauses])

        texts = [self._other_clauses, *(text for name, text in ad.items() if name != "requirements")]
        self.slot_references = frozenset().union(*map(classads.target_references, texts))
        """The slot's attributes that the job's ad refers to."""
        self.items: AdItems = tuple(ad.items())
        if "currenttime" in self.slot_references:
            self.items += (("currenttime", str(int(catalogue.now))),)
        self._ad = dict(self.items)
        self._views = catalogue.views(self.slot_references | {"requirements", "rank"})

        self._request_attributes = {name: f"request{name}" for name in catalogue.resources}
        self._constants: dict[str, Value] = {}
        for name in ("rank", "concurrencylimits", *self._request_attributes.values()):
            value = constant(ad.get(name, "undefined"))
            if not isinstance(value, Expr):
                self._constants[name] = value
        self._expressions: dict[tuple[str, bool], CachedExpression] = {}
        self._evaluations: dict[tuple[SlotView, tuple[float, ...]], Evaluation] = {}
        self._seconds_used = 0.0

    def evaluate(self, slot: Slot, free: Resources | None = None) -> Evaluation:
        """Against the slot with so much free, or else wholly free."""
        view = self._views.by_slot[slot.id]
        key = view, view.amounts(slot, free)
        if key not in self._evaluations:
            requests, are_valid = self._requests(slot, free)
            self._evaluations[key] = Evaluation(
                job_accepts=are_valid and is_true(self._value(self._other_clauses, slot, free, of_job=True)),
                slot_accepts=is_true(self._value("MY.Requirements", slot, free, of_job=False)),
                requests=requests,
                limits=parse_limits(self._job_attribute("concurrencylimits", slot, free)),
                job_rank=number_or_zero(self._job_attribute("rank", slot, free)),
                machine_rank=number_or_zero(self._value("MY.Rank", slot, free, of_job=False)),
            )
        return self._evaluations[key]

    def slots_meeting(self, clause: str) -> frozenset[int]:
        """The slots that meet a clause of the auto-cluster's requirements."""
        return self._catalogue.current & self._expression(clause, of_job=True).slots_where_true(self._timed)

    @cached_property
    def large_enough(self) -> frozenset[int]:
        return frozenset().union(*(slots for slots, _ in self._slots_that_fit)) & self._catalogue.current

    @cached_property
    def accepted_by_job(self) -> frozenset[int]:
        fitting = frozenset().union(*(slots for slots, are_valid in self._slots_that_fit if are_valid))
        return fitting & self.slots_meeting(self._other_clauses)

    @cached_property
    def accepted_by_both(self) -> frozenset[int]:
        accepted = self.accepted_by_job
        return accepted & self._expression("MY.Requirements", of_job=False).slots_where_true(self._timed)

    @cached_property
    def accepted_by_agent(self) -> frozenset[int]:
        """The agents of these slots take the owner's Unix account."""
        return self.accepted_by_both & self._catalogue.slots_for_account(self.auto_cluster.account)

    @cached_property
    def only_with_room(self) -> frozenset[int]:
        """Of those, the slots that the jobs fit only with the room that is kept for interactive jobs."""
        catalogue = self._catalogue
        if not (catalogue.with_room and self.accepted_by_agent):
            return frozenset()
        if not any(view.items for view in self._request_views.distinct):  # it asks the same of each
            requests, _ = self._requests(catalogue.with_room[0])
            short = frozenset[int]().union(*starmap(catalogue.short_beside_room, requests.items()))
            return short & self.accepted_by_agent
        left = ((it, it.beside_room()) for it in catalogue.with_room if it.id in self.accepted_by_agent)
        return frozenset(it.id for it, free in left if not fits(self.evaluate(it, free).requests, free))

    @cached_property
    def suitable(self) -> frozenset[int]:
        """The slots that could run the jobs, were they open."""
        if self.is_interactive or not self.only_with_room:
            return self.accepted_by_agent
        return self.accepted_by_agent - self.only_with_room

    @cached_property
    def candidates(self) -> frozenset[int]:
        """The suitable slots that are open, on machines that the auto-cluster does not avoid."""
        slot_ids = self.suitable & self._catalogue.open
        avoided = self.auto_cluster.avoids
        if not avoided:
            return slot_ids
        slots = self._catalogue.slots
        return frozenset(slot_id for slot_id in slot_ids if slots[slot_id].machine not in avoided)

    @cached_property
    def _request_views(self) -> SlotViews:
        """The slots, divided by what the job's requests read of them."""
        texts = classads.closure(self._request_attributes.values(), self._ad).values()
        return self._catalogue.views(frozenset().union(*map(classads.target_references, texts)))

    @cached_property
    def _slots_that_fit(self) -> list[tuple[frozenset[int], bool]]:
        """The slots that have room for the job's requests, with whether those are valid.

        A request may refer to the slot, so the slots come in sets of which the job requests the same.
        """
        catalogue = self._catalogue
        views = self._request_views
        if views.job_references:
            views = self._views
        sets = []
        for view in views.distinct:
            requests, are_valid = self._requests(catalogue.slots[min(view.slots)])
            fitting = view.slots.intersection(*starmap(catalogue.slots_with, requests.items()))
            sets.append((fitting, are_valid))
        return sets

    def _requests(self, slot: Slot, free: Resources | None = None) -> tuple[Resources, bool]:
        """The job's requests, and whether they are valid: each that its requirements compare is a number."""
        requests: dict[str, float] = dict.fromkeys(STANDARD_RESOURCES, 1)
        are_valid = True
        for name, attribute in self._request_attributes.items():
            amount = self._job_attribute(attribute, slot, free)
            if not isinstance(amount, int | float) or not math.isfinite(amount):
                are_valid = are_valid and name not in self.size_clauses.values()
            elif amount > 0:
                requests[name] = math.ceil(amount)
        return requests, are_valid

    def _job_attribute(self, name: str, slot: Slot, free: Resources | None) -> Value:
        if name in self._constants:
            return self._constants[name]
        return self._value(f"MY.{name}", slot, free, of_job=True)

    def _value(self, text: str, slot: Slot, free: Resources | None, *, of_job: bool) -> Value:
        expression = self._expression(text, of_job)
        view = expression.views.by_slot[slot.id]
        return expression.value(view, view.amounts(slot, free), self._timed)

    def _expression(self, text: str, of_job: bool) -> CachedExpression:
        if (text, of_job) not in self._expressions:
            self._expressions[text, of_job] = self._catalogue.expression(text, of_job, self._ad)
        return self._expressions[text, of_job]

    def _timed(self, evaluate: Callable[[], Value]) -> Value:
        began = self._timer()
        value = evaluate()
        self._seconds_used += self._timer() - began
        if self._seconds_used > MAX_EVALUATION_SECONDS:
            raise BadInput(f"Its expressions took more than {MAX_EVALUATION_SECONDS} seconds to match.")
        return value
