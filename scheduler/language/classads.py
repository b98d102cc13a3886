"""The one module that uses HTCondor's ClassAd library.

Ads passed in here are keyed by lower-case name (see `values.lowered`). Text from a user goes through `check`
or `check_ad` before it is stored or evaluated. The library takes 0.1 s to load, so commands load this lazily.
"""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, cast

import classad2

from scheduler.language.expression_limits import Budget, ExpressionError, outline
from scheduler.language.prose import excerpt
from scheduler.language.values import ERROR, Ad, Expr, Value, constant, literal, lowered

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_RESERVED = frozenset({"true", "false", "undefined", "error", "is", "isnt", "my", "target", "parent"})
_NO_ATTRIBUTES: Mapping[str, str] = {}
_PLAIN = frozenset({bool, int, float, str})
_ITSELF = classad2.ExprTree("self")


def _load_htcondors_functions() -> None:
    """split, stringListMember and their kin come with the bindings, which are to read no configuration."""
    before = os.environ.get("CONDOR_CONFIG")
    os.environ["CONDOR_CONFIG"] = "ONLY_ENV"
    try:
        importlib.import_module("htcondor2")
    finally:
        del os.environ["CONDOR_CONFIG"]
        os.environ.update({} if before is None else {"CONDOR_CONFIG": before})


_load_htcondors_functions()


def _parse(text: str) -> Any:
    try:
        return classad2.ExprTree(text)
    except (classad2.ClassAdException, ValueError):
        raise ExpressionError("it does not parse, or chains too many operators") from None


@lru_cache(maxsize=4096)
def _compiled(text: str, absent: frozenset[str] = frozenset()) -> Any:
    """Bare names that are absent from the own ad mean the target's, as in HTCondor but not in its library."""
    pieces = []
    for name, piece in outline(text).pieces:
        if name == "currenttime" and name in absent:
            pieces.append(re.sub(r"^('[^']*'|\w+)", "time()", piece))
        else:
            pieces.append(f"TARGET.{piece}" if name in absent else piece)
    return _parse("".join(pieces))


def check(text: str, ad: Mapping[str, str] = _NO_ATTRIBUTES, what: str = "") -> None:
    """Raise ExpressionError unless the text parses and is within the limits when evaluated in the ad."""
    _check(text, Budget(ad), what)


def _check(text: str, budget: Budget, what: str) -> None:
    try:
        budget.check(text)
        if isinstance(constant(text), Expr):
            _compiled(text)
    except ExpressionError as error:
        subject = f"{what} = {excerpt(text)}" if what else excerpt(text) or "An empty text"
        raise ExpressionError(f"{subject} is not a valid expression: {error.cause}.") from None


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or name.lower() in _RESERVED:
        raise ExpressionError(f"{excerpt(name)} cannot be the name of an attribute.")


def check_ad(ad: Ad) -> None:
    """Check each name and expression of a whole ad, spelt in any letter case."""
    budget = Budget(lowered(ad))
    for name, text in ad.items():
        check_name(name)
        _check(text, budget, name)


def own_references(text: str) -> frozenset[str]:
    return outline(text).own if isinstance(constant(text), Expr) else frozenset()


def target_references(text: str) -> frozenset[str]:
    return outline(text).target if isinstance(constant(text), Expr) else frozenset()


def closure(names: Iterable[str], ad: Mapping[str, str]) -> Ad:
    """The named attributes of the ad, and all that they refer to in it."""
    found: Ad = {}
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name not in found and (text := ad.get(name)) is not None:
            found[name] = text
            waiting += own_references(text)
    return found


def normalised(text: str) -> str:
    """A checked expression as HTCondor prints it, with its spacing, and `=!=` rather than `isnt`."""
    if not isinstance(constant(text), Expr):
        return literal(constant(text))
    # The printer drops the escapes from strings, so text that has some stays as it was written.
    return text.strip() if "\\" in text else _unparsed(_parse(text))


def _unparsed(native: Any) -> str:
    holder = classad2.ClassAd()
    holder["x"] = native
    try:
        return str(holder.printOld()).removeprefix("x = ").removesuffix("\n")
    except UnicodeDecodeError:  # an octal escape spelt a byte that is not text
        return ERROR.text


def _value(native: Any) -> Value:
    if type(native) in _PLAIN:
        return cast(Value, native)
    if isinstance(native, classad2.Value):
        return None if native is classad2.Value.Undefined else ERROR
    return int(native.timestamp()) if isinstance(native, datetime) else Expr(_unparsed(native))


class Scope:
    """An ad loaded into the library, for many evaluations. CurrentTime is the clock's unless it is set."""

    def __init__(self, ad: Mapping[str, str]) -> None:
        self._native = classad2.ClassAd()
        self._native["MY"] = _ITSELF  # the library defines MY only where there is a target
        self._names = frozenset(ad)
        self._latest: tuple[str | None, Any] = None, None  # a scan asks one question over and over
        for name, text in ad.items():
            self.set(name, text)

    def _bound(self, text: str) -> Any:
        return _compiled(text, outline(text).bare - self._names)

    def set(self, name: str, text: str) -> None:
        """Replace an attribute that the ad was made with."""
        value = constant(text)
        self._native[name] = self._bound(text) if value is None or isinstance(value, Expr) else value

    def evaluate(self, text: str, target: Scope | None = None) -> Value:
        try:
            if (latest := self._latest)[0] != text:
                latest = self._latest = text, self._bound(text)
            return _value(latest[1].eval(self._native, target and target._native))
        # A SystemError is what the bindings make of a list that holds bytes which are not text
        except (classad2.ClassAdException, ValueError, OverflowError, SystemError):
            return ERROR


def evaluate(
    text: str, ad: Mapping[str, str] = _NO_ATTRIBUTES, target: Mapping[str, str] | None = None
) -> Value:
    """Evaluate a checked expression once."""
    value = constant(text)
    if not isinstance(value, Expr):
        return value
    if target is not None:
        return Scope(ad).evaluate(text, Scope(target))
    return Scope(closure(own_references(text), ad)).evaluate(text)


def attribute(name: str, ad: Mapping[str, str], target: Mapping[str, str] | None = None) -> Value:
    """Evaluate one attribute of the ad, named in any letter case."""
    return evaluate(ad.get(name.lower(), "undefined"), ad, target)
