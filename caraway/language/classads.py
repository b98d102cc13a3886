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
from typing import Any, NamedTuple, cast

import classad2

from caraway.language.expression_guards import containment
from caraway.language.expression_guards.containment import BLANK, CONTAINMENT, Fingerprint
from caraway.language.expression_guards.costs import Budget, Summary, constant_length
from caraway.language.expression_guards.limits import MATCH_NAMES, ExpressionError, Outline, outline, tokens
from caraway.language.prose import excerpt
from caraway.language.text_cache import LONG_TEXT, text_cache
from caraway.language.values import ERROR, Ad, Expr, Value, constant, literal, lowered

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_RESERVED = frozenset({"true", "false", "undefined", "error", "is", "isnt", "my", "target", "parent"})
_NO_ATTRIBUTES: Mapping[str, str] = {}
_PLAIN = frozenset({bool, int, float, str})
_LEEWAY = 16  # times the limits, for what the other ad and the server's own attributes add to an evaluation
_LONG_CHAIN = 500  # tokens. The library's parser gives up on about twice as many operators in a row
_OF_A_CONSTANT = outline("0")
_ITSELF, _UNDEFINED = classad2.ExprTree("self"), classad2.ExprTree("undefined")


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
        is_long = len(text) > _LONG_CHAIN and len(tokens(text)) > _LONG_CHAIN
        raise ExpressionError(f"it does not parse{', or chains too many operators' * is_long}") from None


@text_cache(4096)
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


def _outline_of(text: str) -> Outline:
    """A stored expression that cannot be read refers to nothing, since it is never evaluated."""
    try:
        return outline(text) if isinstance(constant(text), Expr) else _OF_A_CONSTANT
    except ExpressionError:
        return _OF_A_CONSTANT


def own_references(text: str) -> frozenset[str]:
    return _outline_of(text).own


def target_references(text: str) -> frozenset[str]:
    return _outline_of(text).target


def could_be_unsafe(texts: Iterable[str]) -> bool:
    """Whether these attributes could be at fault, where another's expression that reads them is unsafe."""
    return any(len(text) > LONG_TEXT or _outline_of(text).functions for text in texts)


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


class Unsafe(Expr):
    """The `error` of an evaluation that would endanger the process. A job that needs its value is held."""

    __slots__ = ("cause",)

    def __init__(self, cause: str) -> None:
        super().__init__(ERROR.text)
        self.cause = cause

    def explained(self, subject: str) -> str:
        return f"{subject} is not safe to evaluate: {self.cause}."


_Summaries = frozenset[tuple[str, Summary]]
_NO_SUMMARIES: _Summaries = frozenset()
_KILLED = Unsafe("it has killed a process that tried")


class _Clearance(NamedTuple):
    fingerprint: Fingerprint
    reads_match_names: bool


def _cleared(text: str, own: _Summaries, target: _Summaries) -> _Clearance | Unsafe:
    """Checks an evaluation as it will really be made.

    Its parts were checked apart, perhaps by an earlier release, and may be past the limits together.
    """
    try:
        Budget(dict(own), dict(target), _LEEWAY).check(text)
    except ExpressionError as error:
        return Unsafe(error.cause)
    texts = [text, *(it for _, it in own | target if isinstance(it, str))]
    names = set[str]().union(*map(own_references, texts), *map(target_references, texts))
    return _Clearance(containment.fingerprint(texts), not names.isdisjoint(MATCH_NAMES))


_cleared_short, _cleared_long = lru_cache(4096)(_cleared), lru_cache(16)(_cleared)


class Scope:
    """An ad loaded into the library, for many evaluations. CurrentTime is the clock's unless it is set."""

    def __init__(self, ad: Mapping[str, str]) -> None:
        self._native = classad2.ClassAd()
        self._native["MY"] = _ITSELF  # the library defines MY only where there is a target
        self._names = frozenset(ad)
        self._latest: tuple[str | None, Any] = None, None  # a scan asks one question over and over
        self._texts: Ad = {}
        self._summaries: dict[str, Summary] = {}
        self._frozen: _Summaries | None = None
        self._is_long = False
        for name, text in ad.items():
            self.set(name, text)

    def _bound(self, text: str) -> Any:
        return _compiled(text, outline(text).bare - self._names)

    def set(self, name: str, text: str) -> None:
        """Replace an attribute that the ad was made with."""
        self._texts[name], value = text, constant(text)
        if value is None or isinstance(value, Expr):
            known: Summary = text
            self._is_long |= len(text) > LONG_TEXT
            try:
                value = self._bound(text)
            except ExpressionError:  # stored before it was refused: `_cleared` stops whatever reads it
                value = _compiled(ERROR.text)
        else:
            known = constant_length(text)
        self._native[name] = value
        if self._summaries.get(name) != known:
            self._summaries[name], self._frozen = known, None

    def _summarised(self) -> _Summaries:
        if self._frozen is None:
            self._frozen = frozenset(self._summaries.items())
        return self._frozen

    def _hide_match_names(self) -> None:
        for name in MATCH_NAMES - self._names:
            self._native[name] = _UNDEFINED

    def evaluate(self, text: str, target: Scope | None = None) -> Value:
        is_long = self._is_long or len(text) > LONG_TEXT or (target and target._is_long)
        own, others = self._frozen or self._summarised(), target._summarised() if target else _NO_SUMMARIES
        cleared = (_cleared_long if is_long else _cleared_short)(text, own, others)
        if isinstance(cleared, Unsafe):
            return cleared
        (digest, place), reads_match_names = cleared
        if digest in CONTAINMENT.suspects:
            return self._evaluate_apart(digest, text, target)
        if reads_match_names and target:
            self._hide_match_names()
            target._hide_match_names()
        CONTAINMENT.marks[place] = digest
        try:
            if (latest := self._latest)[0] != text:
                latest = self._latest = text, self._bound(text)
            return _value(latest[1].eval(self._native, target and target._native))
        # A SystemError is what the bindings make of a list that holds bytes which are not text
        except (classad2.ClassAdException, ValueError, OverflowError, SystemError):
            return ERROR
        finally:
            CONTAINMENT.marks[place] = BLANK

    def _evaluate_apart(self, digest: bytes, text: str, target: Scope | None) -> Value:
        try:
            return cast(
                Value, CONTAINMENT.evaluate_apart(digest, text, self._texts, target and target._texts)
            )
        except containment.Killed:
            return _KILLED


def serve() -> None:
    """Be the child process in which `containment` evaluates suspects."""

    def evaluated(text: str, ad: Ad, target: Ad | None) -> Value:
        return Scope(ad).evaluate(text, None if target is None else Scope(target))

    containment.serve(evaluated)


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
