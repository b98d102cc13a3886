"""Whether an auto-cluster and a slot accept each other, and on what terms.

An evaluation costs far more than a look-up. So each expression is evaluated once for all the auto-clusters and slots
that agree on what it reads, and sizes are compared as numbers.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import starmap

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.clauses import clauses, joined
from caraway.language.concurrency import parse_limits
from caraway.language.values import Expr, Value, constant, is_true, literal
from scheduler.negotiation.planner.requests import for_gpus, sized_resource
from scheduler.negotiation.planner.snapshot import AutoCluster, Availability, Resources, Slot

Items = tuple[tuple[str, str], ...]
Timed = Callable[[Callable[[], Value]], Value]
SLOWEST_SECONDS = 2
_LEAST = {"cpus": 1, "memory": 1, "disk": 1}


@lru_cache(maxsize=8192)
def scope(items: Items) -> classads.Scope:
    return classads.Scope(dict(items))


def number(value: Value) -> float:
    """As a rank is read: what is not a number counts as 0."""
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else 0


def picked(names: Iterable[str], ad: Mapping[str, str]) -> Items:
    """All of the ad that can be reached from the names."""
    return tuple(sorted(classads.closure(names, ad).items()))


def with_amounts(items: Items, amounts: Resources) -> Items:
    return tuple((name, literal(amounts[name]) if name in amounts else text) for name, text in items)


def fits(wanted: Resources, free: Resources) -> bool:
    return all(amount <= free.get(name, 0) for name, amount in wanted.items())


@dataclass(frozen=True, eq=False)
class View:
    """What an expression can see of some slots, which is the same for them all."""

    items: Items
    slots: frozenset[int]
    counted: tuple[str, ...]
    """The resources in it, whose amounts fall as a partitionable slot fills."""

    def amounts(self, slot: Slot, free: Resources | None) -> tuple[float, ...]:
        if free is None or not self.counted or not slot.partitionable:
            return ()
        return tuple(max(0, free.get(name, 0)) for name in self.counted)


@dataclass(frozen=True, eq=False)
class Views:
    """The different views that some names give."""

    each: list[View]
    of_slot: dict[int, View]
    read_from_job: frozenset[str]


class Question:
    """An expression, the job's or the slot's, for all the jobs that agree on what it reads of them."""

    def __init__(self, text: str, is_jobs: bool, job: Items, views: Views) -> None:
        self._text, self._is_jobs, self._items, self.views = text, is_jobs, job, views
        # Not from `scope`: a slot may have the same items, and the library cannot match an ad with itself.
        self._job = classads.Scope(dict(job))
        self._answers: dict[tuple[View, tuple[float, ...]], Value] = {}
        self._true_of: frozenset[int] | None = None

    def answer(self, view: View, amounts: tuple[float, ...], timed: Timed) -> Value:
        if (view, amounts) not in self._answers:
            slot = scope(with_amounts(view.items, dict(zip(view.counted, amounts, strict=False))))
            own, other = (self._job, slot) if self._is_jobs else (slot, self._job)
            self._answers[view, amounts] = timed(lambda: own.evaluate(self._text, other))
        value = self._answers[view, amounts]
        if isinstance(value, classads.Unsafe) and self._is_job_at_fault():
            raise BadInput(value.explained("One of its expressions"))
        return value

    def _is_job_at_fault(self) -> bool:
        """A slot's expression that is unsafe by itself only keeps jobs off that slot."""
        return self._is_jobs or classads.could_be_unsafe(text for _, text in self._items)

    def true_of(self, timed: Timed) -> frozenset[int]:
        """The slots for which it holds when they are wholly free."""
        if self._true_of is None:
            passing = (view.slots for view in self.views.each if is_true(self.answer(view, (), timed)))
            self._true_of = frozenset().union(*passing)
        return self._true_of


@dataclass(frozen=True)
class Verdict:
    job_accepts: bool
    """Sizes aside."""
    slot_accepts: bool
    requests: Resources
    limits: Resources
    job_rank: float
    machine_rank: float


class Catalogue:
    """The pool's slots, indexed for matching."""

    def __init__(self, slots: Sequence[Slot], now: float) -> None:
        self.now = now
        self.slots = {slot.id: slot for slot in slots}
        self.current = frozenset(slot.id for slot in slots if slot.availability != Availability.RETIRED)
        self.open = frozenset(slot.id for slot in slots if slot.availability == Availability.OPEN)
        self.resources = sorted({"gpus", *_LEAST}.union(*(slot.total for slot in slots)))
        self._names = frozenset({"currenttime"}.union(*(slot.ad for slot in slots)))
        self._amounts = {name: sorted({s.total.get(name, 0) for s in slots}) for name in self.resources}
        self._by_size = sorted(slots, key=lambda slot: (not slot.partitionable, slot.total["cpus"], slot.id))
        self._holding: dict[tuple[str, int], frozenset[int]] = {}
        self._views: dict[frozenset[str], Views] = {}
        self._questions: dict[tuple[str, bool, Items], Question] = {}
        self._ads: dict[int, dict[str, str]] = {}
        self._taking: dict[str | None, frozenset[int]] = {}

    def ad(self, slot: Slot) -> dict[str, str]:
        if slot.id not in self._ads:
            self._ads[slot.id] = {**slot.ad, "currenttime": str(int(self.now))}
        return self._ads[slot.id]

    def views(self, names: frozenset[str]) -> Views:
        names &= self._names
        if names not in self._views:
            alike = defaultdict(list)
            for slot in self.slots.values():
                alike[picked(names, self.ad(slot))].append(slot.id)
            views = [
                View(items, frozenset(slots), tuple(name for name, _ in items if name in self._amounts))
                for items, slots in alike.items()
            ]
            texts = {text for view in views for _, text in view.items}
            read = frozenset().union(*map(classads.target_references, texts))
            self._views[names] = Views(views, {slot: view for view in views for slot in view.slots}, read)
        return self._views[names]

    def question(self, text: str, is_jobs: bool, ad: Mapping[str, str]) -> Question:
        """References are followed back and forth between the job's ad and the slots'."""
        own, other = classads.own_references(text), classads.target_references(text)
        of_job, of_slot = (own, other) if is_jobs else (other, own)
        while True:
            job = picked(of_job, ad)
            views = self.views(of_slot.union(*(classads.target_references(it) for _, it in job)))
            if views.read_from_job & ad.keys() <= of_job:
                break
            of_job |= views.read_from_job
        if (text, is_jobs, job) not in self._questions:
            self._questions[text, is_jobs, job] = Question(text, is_jobs, job, views)
        return self._questions[text, is_jobs, job]

    def holding(self, resource: str, amount: float) -> frozenset[int]:
        """The slots that have so much in all."""
        key = resource, bisect_left(self._amounts[resource], amount)
        if key not in self._holding:
            slots = self.slots.values()
            self._holding[key] = frozenset(slot.id for slot in slots if slot.total.get(resource, 0) >= amount)
        return self._holding[key]

    def taking(self, account: str | None) -> frozenset[int]:
        """The slots whose agents take jobs of this Unix account."""
        if account not in self._taking:
            self._taking[account] = frozenset(
                slot.id
                for slot in self.slots.values()
                if not (slot.accounts and slot.accounts.refusal(account))
            )
        return self._taking[account]

    def smallest(self, slots: frozenset[int]) -> Slot:
        """The one of them on which a job is likely to cost least."""
        return next(slot for slot in self._by_size if slot.id in slots)

    def weight(self, slot: Slot, amounts: Resources) -> float:
        """What so much of the slot costs."""
        if slot.ad.get("slotweight", "cpus").lower() == "cpus":
            return amounts["cpus"]
        taken = dict.fromkeys(slot.total, 0) | dict(amounts)
        weight = scope(with_amounts(picked(["slotweight"], slot.ad), taken)).evaluate("SlotWeight")
        return max(0, number(weight)) if isinstance(weight, int | float) else amounts["cpus"]


class JobMatcher:
    """One auto-cluster's dealings with the slots. Raises BadInput for expressions that cannot be used."""

    def __init__(
        self, auto_cluster: AutoCluster, catalogue: Catalogue, timer: Callable[[], float] = float
    ) -> None:
        self.auto_cluster, self._catalogue, self._timer = auto_cluster, catalogue, timer
        self.items: Items = tuple(auto_cluster.ad.items())
        self.clauses = clauses(auto_cluster.ad.get("requirements", "true"))
        if "requiregpus" in auto_cluster.ad:
            self.clauses += clauses(for_gpus(auto_cluster.ad["requiregpus"], frozenset(auto_cluster.ad)))
        sized = {clause: sized_resource(clause) for clause in self.clauses}
        self.sized = {clause: name for clause, name in sized.items() if name in catalogue.resources}
        self._conditions = joined([clause for clause in self.clauses if clause not in self.sized])
        texts = [self._conditions, *(text for name, text in self.items if name != "requirements")]
        self.reads = frozenset().union(*map(classads.target_references, texts))
        if "currenttime" in self.reads:
            self.items += (("currenttime", str(int(catalogue.now))),)
        self._ad = dict(self.items)
        self._views = catalogue.views(self.reads | {"requirements", "rank"})
        self._requests = {name: f"request{name}" for name in catalogue.resources}
        self._constants = {
            name: value
            for name in ("rank", "concurrencylimits", *self._requests.values())
            if not isinstance(value := constant(auto_cluster.ad.get(name, "undefined")), Expr)
        }
        self._questions: dict[tuple[str, bool], Question] = {}
        self._verdicts: dict[tuple[View, tuple[float, ...]], Verdict] = {}
        self._seconds = 0.0

    def verdict(self, slot: Slot, free: Resources | None = None) -> Verdict:
        """On the slot with so much free, or wholly free."""
        view = self._views.of_slot[slot.id]
        key = view, view.amounts(slot, free)
        if key not in self._verdicts:
            requests, complete = self._requested(slot, free)
            self._verdicts[key] = Verdict(
                job_accepts=complete and is_true(self._ask(self._conditions, True, slot, free)),
                slot_accepts=is_true(self._ask("MY.Requirements", False, slot, free)),
                requests=requests,
                limits=parse_limits(self._attribute("concurrencylimits", slot, free)),
                job_rank=number(self._attribute("rank", slot, free)),
                machine_rank=number(self._ask("MY.Rank", False, slot, free)),
            )
        return self._verdicts[key]

    def meeting(self, clause: str) -> frozenset[int]:
        """The slots that meet one clause of the auto-cluster's requirements."""
        return self._catalogue.current & self._question(clause, True).true_of(self._timed)

    def _question(self, text: str, is_jobs: bool) -> Question:
        if (text, is_jobs) not in self._questions:
            self._questions[text, is_jobs] = self._catalogue.question(text, is_jobs, self._ad)
        return self._questions[text, is_jobs]

    def _ask(self, text: str, is_jobs: bool, slot: Slot, free: Resources | None) -> Value:
        question = self._question(text, is_jobs)
        view = question.views.of_slot[slot.id]
        return question.answer(view, view.amounts(slot, free), self._timed)

    def _attribute(self, name: str, slot: Slot, free: Resources | None) -> Value:
        return self._constants[name] if name in self._constants else self._ask(f"MY.{name}", True, slot, free)

    def _timed(self, evaluate: Callable[[], Value]) -> Value:
        began = self._timer()
        value = evaluate()
        self._seconds += self._timer() - began
        if self._seconds > SLOWEST_SECONDS:
            raise BadInput(f"Its expressions took more than {SLOWEST_SECONDS} seconds to match.")
        return value

    def _requested(self, slot: Slot, free: Resources | None = None) -> tuple[Resources, bool]:
        """What it asks for, and whether each request that its requirements compare is a number."""
        requests, complete = dict[str, float](_LEAST), True
        for name, attribute in self._requests.items():
            amount = self._attribute(attribute, slot, free)
            if not isinstance(amount, int | float) or not math.isfinite(amount):
                complete = complete and name not in self.sized.values()
            elif amount > 0:
                requests[name] = math.ceil(amount)
        return requests, complete

    @cached_property
    def _sized_up(self) -> list[tuple[frozenset[int], bool]]:
        """The slots that hold its requests, in sets of which it asks the same."""
        catalogue, sets = self._catalogue, []
        texts = classads.closure(self._requests.values(), self._ad).values()
        reads = frozenset().union(*map(classads.target_references, texts))
        views = catalogue.views(reads)
        for view in (self._views if views.read_from_job else views).each:
            requests, complete = self._requested(catalogue.slots[min(view.slots)])
            sets.append((view.slots.intersection(*starmap(catalogue.holding, requests.items())), complete))
        return sets

    @cached_property
    def large_enough(self) -> frozenset[int]:
        return frozenset().union(*(slots for slots, _ in self._sized_up)) & self._catalogue.current

    @cached_property
    def wanted(self) -> frozenset[int]:
        fitting = frozenset().union(*(slots for slots, complete in self._sized_up if complete))
        return fitting & self.meeting(self._conditions)

    @cached_property
    def willing(self) -> frozenset[int]:
        return self.wanted & self._question("MY.Requirements", False).true_of(self._timed)

    @cached_property
    def suitable(self) -> frozenset[int]:
        """The slots that could run it, were they free and open."""
        return self.willing & self._catalogue.taking(self.auto_cluster.account)
