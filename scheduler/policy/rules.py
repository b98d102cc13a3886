"""Policy expressions, and the evidence that is kept when one of them acts."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass

from caraway.language import classads
from caraway.language.expression_limits import outline
from caraway.language.values import Expr, constant, literal
from scheduler.jobs.lifecycle import Evidence

MAX_REASON = 2000
_CLOCKS = frozenset({"currenttime", "servertime"})


def values_seen(expression: str, ad: Mapping[str, str]) -> dict[str, str]:
    """What each attribute that the expression names was worth, spelt as the expression spells it."""
    if not isinstance(constant(expression), Expr):
        return {}
    seen, lowered, parts = {}, expression.lower(), outline(expression)
    for name in sorted(parts.own):
        at = lowered.find(name)
        seen[expression[at : at + len(name)]] = literal(classads.evaluate(f"'{name}'", ad))[:200]
    if "time" in parts.functions:
        seen["time()"] = str(int(time.time()))
    return seen


@dataclass(frozen=True)
class Rule:
    """An expression of the job's own, or of the site's, with those for its reason and subcode."""

    name: str
    expression: str
    reason: str = "undefined"
    subcode: str = "undefined"
    of_site: bool = False

    @classmethod
    def of_job(cls, name: str, ad: Mapping[str, str]) -> Rule:
        own, reason, subcode = (
            ad.get(f"{name.lower()}{end}", "undefined") for end in ("", "reason", "subcode")
        )
        return cls(name, own, reason, subcode)

    def reads_the_clock(self, ad: Mapping[str, str]) -> bool:
        texts = [self.expression, *classads.closure(classads.own_references(self.expression), ad).values()]
        parts = [outline(text) for text in texts if isinstance(constant(text), Expr)]
        return any("time" in it.functions or not _CLOCKS.isdisjoint(it.own) for it in parts)

    def explain(self, ad: Mapping[str, str], outcome: str = "TRUE") -> str:
        own_words = classads.evaluate(self.reason, ad)
        if isinstance(own_words, str) and own_words:
            return own_words[:MAX_REASON]
        source = "system macro" if self.of_site else "job attribute"
        return f"The {source} {self.name} expression '{self.expression[:MAX_REASON]}' evaluated to {outcome}"

    def subcode_for(self, ad: Mapping[str, str]) -> int:
        value = classads.evaluate(self.subcode, ad)
        return int(value) if isinstance(value, int | float) and abs(value) < 2**31 else 0

    def evidence(self, ad: Mapping[str, str]) -> Evidence:
        return {"rule": self.name, "expression": self.expression, "saw": values_seen(self.expression, ad)}
