"""Bounds on users' expressions, checked before the ClassAd library sees them.

The library runs in our process and does not protect it: deep expressions overflow its stack, and a few
references or replacements can build gigabytes. It offers no syntax tree, so this works on tokens.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from scheduler.errors import BadInput
from scheduler.language.values import Expr, constant

MAX_CHARACTERS = 1_000_000  # of a string, or of all that an expression could build
MAX_TERMS = 4_000  # names, constants and operators, with references expanded
MAX_DEPTH = 50  # of brackets, and of attributes that refer to one another
MAX_PATTERN_MATCHES = 100
SHORT_VALUE = 100
"""Each attribute counts as at least this long, so a shorter constant needs no new check of its ad."""
# The server writes these after the check. Counted at this length, no two of them can be multiplied.
_WRITTEN_LATER = dict.fromkeys(
    ("holdreason", "lastholdreason", "releasereason", "lastreleasereason", "removereason", "jobbatchname",
     "dagnodename", "dagparentnodenames", "submiteventnotes"),
    500,
)  # fmt: skip
# Read by PCRE at the start of a pattern. Its own limit lets one hopeless match run for a tenth of a second.
_BACKTRACKING_LIMIT = '"(*LIMIT_MATCH=20000)"'

_TOKEN = re.compile(
    r"""\s+|/\*.*?\*/|(?P<token>"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"""
    r"""|\w+|=[?!]=|[=!<>]=|//|/\*|.)""",
    re.DOTALL | re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt"})
_SCOPES = frozenset({"my", "target", "self", "parent", "root", "toplevel"})
_REFUSED = frozenset({"eval", "evalineachcontext", "countmatches", "debug", "userhome", "usermap"})
_MULTIPLYING = frozenset({"replace", "replaceall", "regexps", "join"})
_MATCHING = frozenset(
    {"regexp", "regexps", "regexpmember", "stringlist_regexpmember", "replace", "replaceall"}
)
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"


class ExpressionError(BadInput):
    """An expression that does not parse, or is past a limit."""


@dataclass
class _Group:
    """The whole expression, or what stands between a pair of brackets, split at its commas."""

    opener: str = ""
    function: str = ""
    arguments: list[list[int | str | _Group]] = field(default_factory=lambda: [[]])
    """For each argument: lengths of plain tokens, names of own attributes, and inner groups."""


@dataclass(frozen=True)
class Outline:
    """What can be known of an expression without evaluating it. Names are in lower case."""

    own: frozenset[str]
    """Attributes that it may read from its own ad: `MY.Name` and bare names."""
    target: frozenset[str]
    """Attributes that it may read from the other ad of a match: `TARGET.Name` and bare names."""
    functions: frozenset[str]
    bare: frozenset[str]
    pieces: tuple[tuple[str, str], ...]
    """The text with a limit on each pattern's backtracking, cut up so that each bare name starts a piece."""
    root: _Group


def tokens(text: str) -> list[re.Match[str]]:
    if len(text) > MAX_CHARACTERS:
        raise ExpressionError(f"it is longer than {MAX_CHARACTERS:,} characters")
    if "\0" in text:
        raise ExpressionError("it holds a NUL character")
    found = []
    for match in _TOKEN.finditer(text):
        if token := match["token"]:
            if token in ('"', "'", "/*"):
                raise ExpressionError(f"a {token} is never closed")
            if token in _CURLY_QUOTES:
                raise ExpressionError(f'it holds a curly quote ({token}); type a straight one (") instead')
            found.append(match)
            if len(found) > MAX_TERMS:
                raise ExpressionError(f"it has more than {MAX_TERMS:,} terms")
    return found


def _name(token: str) -> str:
    """The attribute or function that the token names, or "" if it names none."""
    if token.startswith("'"):
        return token[1:-1].lower()
    return token.lower() if token.isidentifier() and token.lower() not in _KEYWORDS else ""


@lru_cache(maxsize=2048)
def outline(text: str) -> Outline:
    matches, cuts = tokens(text), [(0, "", "")]  # position, text to insert, bare name
    words = [match[0] for match in matches]
    own, target, functions = set[str](), set[str](), set[str]()
    fields, read_in_records = set[str](), set[str]()
    stack = [_Group()]
    for at, word in enumerate(words):
        group, name = stack[-1], _name(word)
        before, after = words[at - 1] if at else "", words[at + 1] if at + 1 < len(words) else ""
        if word in ",)" and group.function in _MATCHING and len(group.arguments) == 1:
            cuts.append((matches[at].start(), ")", ""))
        if word in _CLOSERS:
            inner = _Group(word, _name(before) if word == "(" else "")
            group.arguments[-1].append(inner)
            stack.append(inner)
            if len(stack) > MAX_DEPTH:
                raise ExpressionError(f"its brackets nest more than {MAX_DEPTH} deep")
            if inner.function in _MATCHING:
                cuts.append((matches[at].end(), f"strcat({_BACKTRACKING_LIMIT}, ", ""))
        elif word in ")]}":
            if _CLOSERS.get(stack.pop().opener) != word:
                raise ExpressionError(f"a {word} closes nothing")
        elif word == ",":
            group.arguments.append([])
        elif word == "//" or (word in ";=" and group.opener != "["):
            raise ExpressionError(
                "a single = compares nothing; write ==" if word == "=" else f"{word} is out of place"
            )
        elif name and after == "(":
            if name in _REFUSED:
                raise ExpressionError(f"{word}() is not supported")
            functions.add(name)
        elif name and after == "=":
            fields.add(name)
        elif name in _SCOPES and after != ".":
            raise ExpressionError(f"{word} must be followed by a dot and an attribute's name")
        elif name and name not in _SCOPES:
            scope = _name(words[at - 2]) if before == "." and at > 1 else ""
            if before != ".":
                cuts.append((matches[at].start(), "", name))
            if scope in ("", "target"):
                target.add(name)
            if scope != "target":
                own.add(name)
            if any(outer.opener == "[" for outer in stack):
                read_in_records.add(name)
            group.arguments[-1].append(len(word) if scope == "target" else name)
        else:
            group.arguments[-1].append(len(word))
    if len(stack) > 1:
        raise ExpressionError(f"a {stack[-1].opener} is never closed")
    if fields & read_in_records:
        raise ExpressionError("the fields of a record may not refer to one another")
    ends = [cut[0] for cut in cuts[1:]] + [len(text)]
    pieces = tuple((name, guard + text[at:end]) for (at, guard, name), end in zip(cuts, ends, strict=True))
    bare = frozenset(name for name, _ in pieces if name)
    return Outline(frozenset(own), frozenset(target), frozenset(functions), bare, pieces, stack[0])


@dataclass
class _Cost:
    characters: int = 0
    terms: int = 0
    matches: int = 0


class Budget:
    """Measures expressions with their references expanded in one ad, which is keyed by lower-case name."""

    def __init__(self, ad: Mapping[str, str]) -> None:
        self._ad = ad
        self._known: dict[str, _Cost] = {}
        self._path: list[str] = []

    def check(self, text: str) -> None:
        self._of_text(text)

    def _of_text(self, text: str) -> _Cost:
        if len(text) <= MAX_CHARACTERS and not isinstance(constant(text), Expr):
            return _Cost(len(text), 1)
        return self._of_group(outline(text).root)

    def _of_attribute(self, name: str) -> _Cost:
        if name not in self._known:
            if name in self._path:
                raise ExpressionError(f"it refers to itself: {' -> '.join([*self._path, name])}")
            if len(self._path) >= MAX_DEPTH:
                raise ExpressionError(f"its references nest more than {MAX_DEPTH} deep")
            self._path.append(name)
            cost = self._known[name] = self._of_text(self._ad.get(name, "undefined"))
            cost.characters = max(cost.characters, _WRITTEN_LATER.get(name, SHORT_VALUE))
            self._path.pop()
        return self._known[name]

    def _of_group(self, group: _Group) -> _Cost:
        total, sizes = _Cost(terms=1), []
        for argument in group.arguments:
            sizes.append(1)
            for part in argument:
                if isinstance(part, int):
                    cost = _Cost(part, 1)
                else:
                    cost = self._of_attribute(part) if isinstance(part, str) else self._of_group(part)
                sizes[-1] += cost.characters
                total.terms += cost.terms
                total.matches += cost.matches
        total.characters = sum(sizes)
        if group.function in _MATCHING:
            total.matches += 1 + total.characters // 200
        if group.function in _MULTIPLYING:
            total.characters = (
                sizes[0] * total.characters if group.function == "join" else math.prod(sizes[:3])
            )
        if total.terms > MAX_TERMS:
            raise ExpressionError(f"with its references written out, it has more than {MAX_TERMS:,} terms")
        if total.characters > MAX_CHARACTERS:
            raise ExpressionError(f"it could build a value of more than {MAX_CHARACTERS:,} characters")
        if total.matches > MAX_PATTERN_MATCHES:
            raise ExpressionError("it matches too many patterns, or matches them against too much text")
        return total
