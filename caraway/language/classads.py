"""Checks and evaluates ClassAd expressions. This is the one module that uses HTCondor's ClassAd library.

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
_PYTHON_TYPES = frozenset({bool, int, float, str})
# An evaluation may be this many times the limits, since the other ad and the server's attributes add to it.
_LEEWAY = 16
_LONG_CHAIN = 500  # tokens. The library's parser gives up on about twice as many operators in a row
_CONSTANT_OUTLINE = outline("0")
_SELF = classad2.ExprTree("self")
_UNDEFINED = classad2.ExprTree("undefined")


def _load_htcondors_functions() -> None:
    """Import the bindings, which register split() and the like, without reading a configuration file."""
    before = os.environ.get("CONDOR_CONFIG")
    os.environ["CONDOR_CONFIG"] = "ONLY_ENV"
    try:
        importlib.import_module("htcondor2")
    finally:
        del os.environ["CONDOR_CONFIG"]
        if before is not None:
            os.environ["CONDOR_CONFIG"] = before


_load_htcondors_functions()


def _parse(text: str) -> Any:
    try:
        return classad2.ExprTree(text)
    except (classad2.ClassAdException, ValueError):
        is_long = len(text) > _LONG_CHAIN and len(tokens(text)) > _LONG_CHAIN
        hint = ", or chains too many operators" if is_long else ""
        raise ExpressionError(f"it does not parse{hint}") from None


@text_cache(4096)
def _compiled(text: str, absent: frozenset[str] = frozenset()) -> Any:
    """Parse an expression, with TARGET. before each bare name that is `absent` from its own ad.

    HTCondor looks such names up in the target, but its library alone does not.
    """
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
    """The expression's outline. An invalid one is never evaluated, so it gets the outline of a constant."""
    try:
        return outline(text) if isinstance(constant(text), Expr) else _CONSTANT_OUTLINE
    except ExpressionError:
        return _CONSTANT_OUTLINE


def own_references(text: str) -> frozenset[str]:
    """The lower-case names that the expression may read from its own ad."""
    return _outline_of(text).own


def target_references(text: str) -> frozenset[str]:
    """The lower-case names that the expression may read from the other ad of a match."""
    return _outline_of(text).target


def could_be_unsafe(texts: Iterable[str]) -> bool:
    """Whether any of these attribute values is long, or calls a function.

    Only such a value can be to blame when an expression that reads it is unsafe to evaluate.
    """
    return any(len(text) > LONG_TEXT or _outline_of(text).functions for text in texts)


def closure(names: Iterable[str], ad: Mapping[str, str]) -> Ad:
    """The named attributes of the ad, and all that they refer to in it."""
    found: Ad = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        text = ad.get(name)
        if text is not None and name not in found:
            found[name] = text
            pending += own_references(text)
    return found


def normalised(text: str) -> str:
    """A checked expression as HTCondor prints it, with its spacing, and `=!=` rather than `isnt`."""
    if not isinstance(constant(text), Expr):
        return literal(constant(text))
    # The printer drops the escapes from strings, so text that has some stays as it was written.
    return text.strip() if "\\" in text else _unparsed(_parse(text))


def _unparsed(native: Any) -> str:
    """The source text of one of the library's values."""
    holder = classad2.ClassAd()
    holder["x"] = native
    try:
        return str(holder.printOld()).removeprefix("x = ").removesuffix("\n")
    except UnicodeDecodeError:  # an octal escape spelt a byte that is not text
        return ERROR.text


def _value(native: Any) -> Value:
    """Convert one of the library's values to a Value."""
    if type(native) in _PYTHON_TYPES:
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
_CRASHED = Unsafe("it has killed a process that tried")


class _SafeEvaluation(NamedTuple):
    """What `Scope.evaluate` needs to know about an evaluation that is within the limits."""

    fingerprint: Fingerprint
    reads_match_names: bool


def _check_cost(text: str, own: _Summaries, target: _Summaries) -> _SafeEvaluation | Unsafe:
    """Check the cost of an evaluation, given the two ads that it reads.

    Each attribute was checked when it was stored, but together they may still pass the limits.
    """
    try:
        Budget(dict(own), dict(target), _LEEWAY).check(text)
    except ExpressionError as error:
        return Unsafe(error.cause)
    texts = [text, *(summary for _, summary in own | target if isinstance(summary, str))]
    names = set[str]().union(*map(own_references, texts), *map(target_references, texts))
    return _SafeEvaluation(containment.fingerprint(texts), not names.isdisjoint(MATCH_NAMES))


_check_short_cost = lru_cache(4096)(_check_cost)
_check_long_cost = lru_cache(16)(_check_cost)


class Scope:
    """An ad loaded into the library, for many evaluations. CurrentTime is the clock's unless it is set."""

    def __init__(self, ad: Mapping[str, str]) -> None:
        self._native = classad2.ClassAd()
        self._native["MY"] = _SELF  # the library defines MY only where there is a target
        self._names = frozenset(ad)
        self._latest: tuple[str | None, Any] = None, None  # a scan evaluates one expression many times
        self._texts: Ad = {}
        self._summaries: dict[str, Summary] = {}
        self._frozen_summaries: _Summaries | None = None
        self._is_long = False
        for name, text in ad.items():
            self.set(name, text)

    def _compile(self, text: str) -> Any:
        """The parsed expression, with its bare names resolved for this ad."""
        return _compiled(text, outline(text).bare - self._names)

    def set(self, name: str, text: str) -> None:
        """Replace an attribute that the ad was made with."""
        self._texts[name] = text
        value = constant(text)
        if value is None or isinstance(value, Expr):
            summary: Summary = text
            self._is_long |= len(text) > LONG_TEXT
            try:
                value = self._compile(text)
            except ExpressionError:  # invalid text in a stored ad: `_check_cost` refuses whatever reads it
                value = _compiled(ERROR.text)
        else:
            summary = constant_length(text)
        self._native[name] = value
        if self._summaries.get(name) != summary:
            self._summaries[name] = summary
            self._frozen_summaries = None

    def _freeze_summaries(self) -> _Summaries:
        if self._frozen_summaries is None:
            self._frozen_summaries = frozenset(self._summaries.items())
        return self._frozen_summaries

    def _hide_match_names(self) -> None:
        """Shadow the names that the library defines in a match, which could read any attribute unchecked."""
        for name in MATCH_NAMES - self._names:
            self._native[name] = _UNDEFINED

    def evaluate(self, text: str, target: Scope | None = None) -> Value:
        """The expression's value in this ad. It is an Unsafe if evaluating it could harm the process."""
        is_long = self._is_long or len(text) > LONG_TEXT or (target and target._is_long)
        own = self._frozen_summaries or self._freeze_summaries()
        of_target = target._freeze_summaries() if target else _NO_SUMMARIES
        check_cost = _check_long_cost if is_long else _check_short_cost
        checked = check_cost(text, own, of_target)
        if isinstance(checked, Unsafe):
            return checked
        (digest, offsets), reads_match_names = checked
        if digest in CONTAINMENT.suspects:
            return self._evaluate_in_child(digest, text, target)
        if reads_match_names and target:
            self._hide_match_names()
            target._hide_match_names()
        CONTAINMENT.in_progress[offsets] = digest
        try:
            latest = self._latest
            if latest[0] != text:
                latest = (text, self._compile(text))
                self._latest = latest
            _, compiled = latest
            return _value(compiled.eval(self._native, target and target._native))
        # The bindings raise SystemError for a list that holds bytes which are not UTF-8
        except (classad2.ClassAdException, ValueError, OverflowError, SystemError):
            return ERROR
        finally:
            CONTAINMENT.in_progress[offsets] = BLANK

    def _evaluate_in_child(self, digest: bytes, text: str, target: Scope | None) -> Value:
        try:
            return cast(
                Value, CONTAINMENT.evaluate_in_child(digest, text, self._texts, target and target._texts)
            )
        except containment.EvaluationCrashed:
            return _CRASHED


def serve() -> None:
    """The main function of the child process in which `containment` evaluates suspect expressions."""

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
    text = ad.get(name.lower())
    return None if text is None else evaluate(text, ad, target)
