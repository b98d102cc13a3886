"""An ad from HTCondor. Its users wrote much of it, so nothing is taken to be of the right kind or size."""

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


class Foreign:
    def __init__(self, printed: str) -> None:
        """From the text that HTCondor prints."""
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
        return _evaluated(value.text, tuple(_reached(value.text, self._by_key).items()))

    def text(self, name: str) -> str:
        value = self.value(name)
        return value[:MAX_REASON].replace("\0", "") if isinstance(value, str) else ""

    def number(self, name: str) -> float:
        """From 0 up."""
        value = self.value(name)
        return min(max(value, 0), 2**52) if isinstance(value, int | float) and math.isfinite(value) else 0

    def whole(self, name: str) -> int:
        value = self.value(name)
        return int(value) if isinstance(value, int | float) and abs(value) < 2**31 else 0

    def count(self, name: str) -> int:
        return max(self.whole(name), 0)

    @property
    def label(self) -> str:
        return f"{self.count('ClusterId')}.{self.count('ProcId')}"

    @property
    def state(self) -> State:
        return _STATES.get(self.whole("JobStatus"), State.IDLE)

    @property
    def ending(self) -> tuple[int | None, int | None]:
        """Its exit code, or else its signal, if it has either."""
        if self.value("ExitBySignal") is True:
            return None, self.whole("ExitSignal")
        return self.whole("ExitCode") if "exitcode" in self._by_key else None, None


def _reached(text: str, ad: Ad) -> Ad:
    try:
        return classads.closure(classads.own_references(text), ad)
    except BadInput:
        return {}


@lru_cache(maxsize=4096)
def _evaluated(text: str, items: tuple[tuple[str, str], ...]) -> Value:
    return classads.evaluate(text, dict(items)) if _is_sound(text, items) else None


@lru_cache(maxsize=4096)
def _is_sound(text: str, items: tuple[tuple[str, str], ...]) -> bool:
    try:
        classads.check_ad({**dict(items), "checked": text})
    except BadInput:
        return False
    return True


def within_limits(ad: Ad) -> Ad:
    """With `error` for each expression that this pool would refuse, since queries will evaluate them."""
    by_key, sound = lowered(ad), dict(ad)
    for name, text in ad.items():
        if isinstance(_constant(text), Expr) and not _is_sound(text, tuple(_reached(text, by_key).items())):
            sound[name] = "error"
    return sound
