"""The limits on users' expressions, and a light parser that outlines one before the ClassAd library sees it.

The library runs in our process and does not protect it: deep expressions overflow its stack, and a few
references or replacements can build gigabytes. It offers no syntax tree, so this works on tokens. `costs`
enforces the limits that depend on what an expression refers to.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from caraway.errors import BadInput
from caraway.language.expression_guards.function_bounds import MATCHING, REPLACING
from caraway.language.lookalikes import described
from caraway.language.text_cache import text_cache
from caraway.language.values import constant, quote

MAX_CHARACTERS = 1_000_000  # of a string, or of all that an expression could build
MAX_TERMS = 4_000  # names, constants and operators, with references expanded
MAX_DEPTH = 50  # of brackets, and of attributes that refer to one another
MAX_PATTERN_MATCHES = 100
SHORT_VALUE = 100
"""Each attribute counts as at least this many bytes, so setting a shorter constant needs no new check."""
# Read by PCRE at the start of a pattern. Its own limits let one hopeless match take seconds and gigabytes.
_PATTERN_LIMITS = "(*LIMIT_MATCH=20000)(*LIMIT_HEAP=20000)"
_END_OF_SETTINGS = "(?#)"  # an empty comment, after which a pattern cannot set limits of its own

_TOKEN = re.compile(
    r"""\s+|/\*.*?\*/|(?P<token>"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"""
    r"""|\w+|=[?!]=|[=!<>]=|//|/\*|.)""",
    re.DOTALL | re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt"})
_SCOPES = frozenset({"my", "target", "self", "parent", "root", "toplevel"})
MATCH_NAMES = frozenset(
    {"left", "right", "lctx", "rctx", "ad", "other", "symmetricmatch", "leftmatchesright", "rightmatchesleft"}
    | {"leftrankvalue", "rightrankvalue"}
)
"""Names that the library defines during a match. Through them, any attribute could be read unchecked."""


class ExpressionError(BadInput):
    """An expression that does not parse, or is past a limit."""


class Side(Enum):
    """The ad in which a name is looked up."""

    OWN = auto()
    TARGET = auto()
    BARE = auto()  # the own ad, or else the target
    EITHER = auto()  # a field that is selected from a record, which may stand in either ad


class Reference(NamedTuple):
    name: str
    side: Side


class Kind(Enum):
    BRACKETS = auto()
    LIST = auto()
    RECORD = auto()
    SUBSCRIPT = auto()


@dataclass
class Group:
    """The whole expression, or what stands between a pair of brackets, split at its commas."""

    opener: str = ""
    kind: Kind = Kind.BRACKETS
    function: str = ""
    """The function that the brackets call, in the letter case that was written, or ""."""
    pattern_end: str = ""
    """If its first argument is a pattern, the text to insert after that. See `_pattern_guard`."""
    arguments: list[list[Part]] = field(default_factory=lambda: [[]])


Part = str | Reference | Group
"""A string stands for any other token: a constant, a keyword or an operator."""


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
    """(bare name or "", text) pairs. Joined, the texts give the expression with each pattern guarded.

    Each bare name starts a piece, so that TARGET. can be put before it.
    """
    root: Group


def tokens(text: str) -> list[re.Match[str]]:
    """The expression's tokens, without white space and comments. Raises ExpressionError for a bad one."""
    if len(text) > MAX_CHARACTERS:
        raise ExpressionError(f"it is longer than {MAX_CHARACTERS:,} characters")
    if "\0" in text:
        raise ExpressionError("it holds a NUL character")
    found = []
    for match in _TOKEN.finditer(text):
        if token := match["token"]:
            if token in ('"', "'", "/*"):
                raise ExpressionError(f"a {token} is never closed")
            if token == "#":
                raise ExpressionError("it holds a #, and a comment needs a line of its own")
            if len(token) == 1 and not " " < token <= "~":
                raise ExpressionError(f"it holds {described(token)}")
            found.append(match)
            if len(found) > MAX_TERMS:
                raise ExpressionError(f"it has more than {MAX_TERMS:,} terms")
    return found


def _name_in(token: str) -> str:
    """The attribute or function that the token names, or "" if it names none."""
    if token.startswith("'"):
        return token[1:-1].lower()
    return token.lower() if token.isidentifier() and token.lower() not in _KEYWORDS else ""


def _open_group(opener: str, before: str, following: list[str]) -> Group:
    """The group that an opening bracket starts, judged by the token before it and the two after it."""
    if opener == "(":
        return Group(opener, function=before.strip("'") if _name_in(before) else "")
    if opener == "{":
        return Group(opener, Kind.LIST)
    is_record = following[0] in ("]", ";") or following[1] == "="
    return Group(opener, Kind.RECORD if is_record else Kind.SUBSCRIPT)


def _pattern_guard(function: str, following: list[str]) -> tuple[str, str]:
    """The text to put before and after a pattern argument, so that PCRE limits its backtracking.

    A literal pattern is checked with its expression. A computed one cannot be, so it is made safe as it runs.
    """
    pattern = constant(following[0]) if following[1] == "," else None
    if isinstance(pattern, str):
        ending = "" if pattern.startswith("(*") else _END_OF_SETTINGS
        return f"strcat({quote(_PATTERN_LIMITS + ending)}, ", ")"
    start = f"strcat({quote(_PATTERN_LIMITS + _END_OF_SETTINGS)}, "
    if function in REPLACING:  # \K can crash these, so it is replaced with an invalid escape
        return rf'replaceall("\\\\K", {start}', r'), "\\i\\i")'
    return start, ")"


def _side(words: list[str], index: int) -> Side:
    """The ad in which the name at this index is looked up, from the qualifier before it."""
    if words[index - 1] != ".":
        return Side.BARE
    qualifier = words[index - 2]
    scope = _name_in(qualifier)
    is_outside = scope in ("parent", "root", "toplevel") or not (scope or qualifier in (")", "]", "}"))
    if is_outside and _name_in(words[index]) in MATCH_NAMES:
        raise ExpressionError(f"{words[index]} can be read only from MY or TARGET")
    if scope == "target":
        return Side.TARGET
    return Side.OWN if scope in _SCOPES else Side.EITHER


def _check_position(word: str, before: str, after: str, group: Group) -> None:
    """Raise ExpressionError for a token that cannot stand where it does."""
    if word == "=" and group.kind != Kind.RECORD:
        raise ExpressionError("a single = compares nothing; write ==")
    if word == "//" or (word == ";" and group.kind != Kind.RECORD):
        raise ExpressionError(f"{word} is out of place")
    if word == "," and not group.function and group.kind != Kind.LIST:
        is_decimal = before[-1:].isdigit() and after[:1].isdigit()
        advice = "; write a number with a decimal point (1.5) and no separators (1500)" if is_decimal else ""
        raise ExpressionError(f"a comma is out of place{advice}")
    if _name_in(word) in _SCOPES and after != "(" and (after != "." or before == "."):
        raise ExpressionError(f"{word} must come first, and be followed by a dot and an attribute's name")


@text_cache(2048)
def outline(text: str) -> Outline:
    """Find the names and functions that an expression uses, and its bracket structure.

    Raises ExpressionError for the faults that tokens alone can show. The library's parser finds the rest.
    """
    matches = tokens(text)
    cuts = [(0, "", "")]  # where each piece starts: its position, the text to insert, and its bare name
    # The two empty words are padding. Index -1 makes them precede the first word as well as follow the last.
    words = [match[0] for match in matches] + ["", ""]
    own: set[str] = set()
    target: set[str] = set()
    functions: set[str] = set()
    fields: set[str] = set()
    read_in_records: set[str] = set()
    stack = [Group()]
    for index, match in enumerate(matches):
        word = match[0]
        before = words[index - 1]
        after = words[index + 1]
        group = stack[-1]
        name = _name_in(word)
        _check_position(word, before, after, group)
        if word in ",)" and group.pattern_end and len(group.arguments) == 1:
            cuts.append((match.start(), group.pattern_end, ""))
        if word in _CLOSERS:
            inner = _open_group(word, before, words[index + 1 : index + 3])
            group.arguments[-1].append(inner)
            stack.append(inner)
            if len(stack) > MAX_DEPTH:
                raise ExpressionError(f"its brackets nest more than {MAX_DEPTH} deep")
            if inner.function.lower() in MATCHING:
                start, inner.pattern_end = _pattern_guard(
                    inner.function.lower(), words[index + 1 : index + 3]
                )
                cuts.append((match.end(), start, ""))
        elif word in ")]}":
            if _CLOSERS.get(stack.pop().opener) != word:
                raise ExpressionError(f"a {word} closes nothing")
        elif word == ",":
            group.arguments.append([])
        elif name and after == "(":
            functions.add(name)
        elif name and after == "=":
            fields.add(name)
            group.arguments[-1].append(word)
        elif name and name not in _SCOPES:
            side = _side(words, index)
            if side == Side.BARE:
                cuts.append((match.start(), "", name))
            if side != Side.OWN:
                target.add(name)
            if side != Side.TARGET:
                own.add(name)
            if any(outer.kind == Kind.RECORD for outer in stack):
                read_in_records.add(name)
            group.arguments[-1].append(Reference(name, side))
        elif word != ".":
            group.arguments[-1].append(word)
    if len(stack) > 1:
        raise ExpressionError(f"a {stack[-1].opener} is never closed")
    if fields & read_in_records:
        raise ExpressionError("the fields of a record may not refer to one another")
    ends = [cut[0] for cut in cuts[1:]] + [len(text)]
    pieces = tuple(
        (name, guard + text[start:end]) for (start, guard, name), end in zip(cuts, ends, strict=True)
    )
    bare = frozenset(name for name, _ in pieces if name)
    return Outline(frozenset(own), frozenset(target), frozenset(functions), bare, pieces, stack[0])
