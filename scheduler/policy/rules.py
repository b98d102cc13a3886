"""Policy expressions, and the evidence that is kept when one of them acts."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass

from caraway.language import classads
from caraway.language.expression_guards.limits import outline
from caraway.language.values import Expr, constant, literal
from scheduler.jobs.lifecycle import Evidence

MAX_REASON = 2000
_MAX_VALUE_SHOWN = 200  # characters
_CLOCK_ATTRIBUTES = frozenset({"currenttime", "servertime"})


def values_seen(expression: str, ad: Mapping[str, str]) -> dict[str, str]:
    """The value of each attribute that the expression names, in the letter case that it is written in."""
    if not isinstance(constant(expression), Expr):
        return {}
    seen = {}
    parts = outline(expression)
    lowered = expression.lower()
    for name in sorted(parts.own):
        start = lowered.find(name)
        as_written = expression[start : start + len(name)]
        seen[as_written] = literal(classads.evaluate(f"'{name}'", ad))[:_MAX_VALUE_SHOWN]
    if "time" in parts.functions:
        seen["time()"] = str(int(time.time()))
    return seen


@dataclass(frozen=True)
class Rule:
    """A policy expression of a job or of the site, with the expressions for its reason and subcode."""

    name: str
    expression: str
    reason: str = "undefined"
    subcode: str = "undefined"
    of_site: bool = False

    @classmethod
    def of_job(cls, name: str, ad: Mapping[str, str]) -> Rule:
        """The job's rule of this name, such as PeriodicHold."""
        key = name.lower()
        return cls(
            name,
            expression=ad.get(key, "undefined"),
            reason=ad.get(f"{key}reason", "undefined"),
            subcode=ad.get(f"{key}subcode", "undefined"),
        )

    def reads_the_clock(self, ad: Mapping[str, str]) -> bool:
        """Whether its value depends on the time, directly or through the attributes that it refers to."""
        texts = [self.expression, *classads.closure(classads.own_references(self.expression), ad).values()]
        outlines = [outline(text) for text in texts if isinstance(constant(text), Expr)]
        return any(
            "time" in parts.functions or not _CLOCK_ATTRIBUTES.isdisjoint(parts.own) for parts in outlines
        )

    def explain(self, ad: Mapping[str, str], outcome: str = "TRUE") -> str:
        """The rule's own reason if it gives one, and otherwise HTCondor's standard wording."""
        custom_reason = classads.evaluate(self.reason, ad)
        if isinstance(custom_reason, str) and custom_reason:
            return custom_reason[:MAX_REASON]
        source = "system macro" if self.of_site else "job attribute"
        return f"The {source} {self.name} expression '{self.expression[:MAX_REASON]}' evaluated to {outcome}"

    def subcode_for(self, ad: Mapping[str, str]) -> int:
        value = classads.evaluate(self.subcode, ad)
        return int(value) if isinstance(value, int | float) and abs(value) < 2**31 else 0

    def evidence(self, ad: Mapping[str, str]) -> Evidence:
        return {"rule": self.name, "expression": self.expression, "saw": values_seen(self.expression, ad)}
