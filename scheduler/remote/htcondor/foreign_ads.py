"""Ads from another HTCondor pool. Its users wrote much of each, so no value's type or size is trusted."""

from __future__ import annotations

import math
from functools import lru_cache

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.old_strings import from_old
from caraway.language.values import Ad, Expr, Value, constant, lowered
from scheduler.models import State
from scheduler.policy.rules import MAX_REASON

_TRANSFERRING_OUTPUT = 6
_STATES = {state.value: state for state in State} | {_TRANSFERRING_OUTPUT: State.RUNNING}
_constant = lru_cache(maxsize=4096)(constant)


class ForeignAd:
    """An ad, read from the text that HTCondor prints. A missing or unusable value reads as empty or zero."""

    def __init__(self, printed: str) -> None:
        pairs = (line.partition(" = ") for line in printed.split("\n"))
        self.ad: Ad = {name: from_old(text) for name, _, text in pairs if text and text != "undefined"}
        self._by_key = lowered(self.ad)

    def override(self, name: str, text: str) -> None:
        self.ad[name] = self._by_key[name.lower()] = text

    def value(self, name: str) -> Value:
        text = self._by_key.get(name.lower())
        value = None if text is None else _constant(text)
        if not isinstance(value, Expr):
            return value
        return _evaluated(value.text, tuple(_referenced(value.text, self._by_key).items()))

    def text(self, name: str) -> str:
        value = self.value(name)
        return value[:MAX_REASON].replace("\0", "") if isinstance(value, str) else ""

    def number(self, name: str) -> float:
        """Never negative."""
        value = self.value(name)
        return min(max(value, 0), 2**52) if isinstance(value, int | float) and math.isfinite(value) else 0

    def integer(self, name: str) -> int:
        value = self.value(name)
        return int(value) if isinstance(value, int | float) and abs(value) < 2**31 else 0

    def count(self, name: str) -> int:
        return max(self.integer(name), 0)

    @property
    def label(self) -> str:
        return f"{self.count('ClusterId')}.{self.count('ProcId')}"

    @property
    def state(self) -> State:
        return _STATES.get(self.integer("JobStatus"), State.IDLE)

    @property
    def ending(self) -> tuple[int | None, int | None]:
        """The exit code and the signal, of which at most one is set."""
        if self.value("ExitBySignal") is True:
            return None, self.integer("ExitSignal")
        if "exitcode" in self._by_key:
            return self.integer("ExitCode"), None
        return None, None


def _referenced(text: str, ad: Ad) -> Ad:
    """The attributes that the expression refers to, directly or not."""
    try:
        return classads.closure(classads.own_references(text), ad)
    except BadInput:
        return {}


@lru_cache(maxsize=4096)
def _evaluated(text: str, items: tuple[tuple[str, str], ...]) -> Value:
    return classads.evaluate(text, dict(items)) if _is_safe(text, items) else None


@lru_cache(maxsize=4096)
def _is_safe(text: str, items: tuple[tuple[str, str], ...]) -> bool:
    try:
        classads.check_ad({**dict(items), "checked": text})
    except BadInput:
        return False
    return True


def with_unsafe_as_error(ad: Ad) -> Ad:
    """The ad, with `error` for each expression that this pool would refuse. Queries evaluate the rest."""
    by_key = lowered(ad)
    safe = dict(ad)
    for name, text in ad.items():
        is_expression = isinstance(_constant(text), Expr)
        if is_expression and not _is_safe(text, tuple(_referenced(text, by_key).items())):
            safe[name] = "error"
    return safe
