"""The macro functions: $F, $INT, $CHOICE and the rest."""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Protocol

from caraway.errors import BadInput
from caraway.language.prose import excerpt
from caraway.language.strings import without_quotes
from caraway.language.values import Value, constant, display


class MacroScope(Protocol):
    """What the functions need of `macros.Macros`, which calls them."""

    environment: Mapping[str, str] | None

    def value(self, name: str) -> str | None: ...

    def draw(self, choices: int) -> int: ...

    def working_directory(self) -> str: ...


_FORMAT = re.compile(
    r"((?:[^%]|%%)*+%[-+ #0]*+\d{0,3}(?:\.\d{0,3})?)l{0,2}([diouxXeEfFgGs])((?:[^%]|%%)*+)", re.ASCII
)


def evaluated(text: str) -> Value:
    """The value of an expression that stands alone. The ClassAd library is loaded only if it is needed."""
    text = text.strip()
    if text.isascii() and text.isdigit() and len(text) < 19:
        return int(text)
    value = constant(text)
    if isinstance(value, bool | int | float | str):
        return value
    from caraway.language import classads

    classads.check(text)
    return classads.evaluate(text)


def number(text: str) -> int | float:
    """The finite number that an expression gives. Raises BadInput if it gives anything else."""
    value = evaluated(text) if text.strip() else None
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise BadInput(f"{excerpt(text) or 'an empty value'} is not a number")
    return value


def _resolve(argument: str, macros: MacroScope) -> str:
    """The value of the macro that an argument names, or the argument itself if there is no such macro."""
    value = macros.value(argument.strip().lower())
    return argument.strip() if value is None else value


def _printf(pattern: str, value: int | float | str) -> str:
    match = _FORMAT.fullmatch(pattern)
    if not match or (match[2] == "s") != isinstance(value, str):
        raise BadInput(f"{excerpt(pattern)} is not a printf format for this value")
    if match[2] in "ouxX":
        value = int(value) % 2**64
    return "".join(match.groups()) % value


def _int(body: str, macros: MacroScope) -> str:
    name, _, pattern = body.partition(",")
    return _printf(pattern or "%d", int(number(_resolve(name, macros))))


def _real(body: str, macros: MacroScope) -> str:
    name, _, pattern = body.partition(",")
    return _printf(pattern or "%.16G", float(number(_resolve(name, macros))))


def _string(body: str, macros: MacroScope) -> str:
    name, _, pattern = body.partition(",")
    text = _resolve(name, macros)
    try:
        value = evaluated(text)
    except BadInput:
        value = text  # plain words are a string already
    return _printf(pattern or "%s", value if isinstance(value, str) else text)


def _eval(body: str, macros: MacroScope) -> str:
    return display(evaluated(_resolve(body, macros)))


def _choices(text: str, macros: MacroScope) -> list[str]:
    listed = text if "," in text else _resolve(text, macros)
    return [choice.strip() for choice in listed.split(",")]


def _choice(body: str, macros: MacroScope) -> str:
    name, _, rest = body.partition(",")
    index = int(number(_resolve(name, macros)))
    choices = _choices(rest, macros)
    if not (rest and 0 <= index < len(choices)):
        raise BadInput(f"the list has no item {index}; the first is 0")
    return choices[index]


def _random_choice(body: str, macros: MacroScope) -> str:
    choices = _choices(body, macros)
    return choices[macros.draw(len(choices))]


def _random_integer(body: str, macros: MacroScope) -> str:
    if body.count(",") not in (1, 2):
        raise BadInput("it takes a minimum, a maximum and perhaps a step")
    numbers = [int(number(part)) for part in body.split(",")]
    low, high = numbers[:2]
    step = numbers[2] if len(numbers) == 3 else 1
    if low > high or step < 1:
        raise BadInput("the minimum must not pass the maximum, and the step must be positive")
    return str(low + step * macros.draw((high - low) // step + 1))


def _substring(body: str, macros: MacroScope) -> str:
    if body.count(",") not in (1, 2):
        raise BadInput("it takes a macro's name, a start and perhaps a length")
    name, *bounds = body.split(",")
    start, *length = (int(number(_resolve(bound, macros))) for bound in bounds)
    rest = (macros.value(name.strip().lower()) or "")[start:]
    return rest[: length[0]] if length else rest


def _environment(body: str, macros: MacroScope) -> str:
    if macros.environment is None:
        raise BadInput("$ENV reads the submitter's environment, so it works only with condor_submit")
    name, colon, default = body.partition(":")
    return macros.environment.get(name, default if colon else "UNDEFINED")


def _basename(body: str, macros: MacroScope) -> str:
    name, _, suffix = body.partition(",")
    return _path_parts("nx", name, macros).removesuffix(suffix.strip())


def _path_parts(options: str, name: str, macros: MacroScope) -> str:
    """`$F<options>(name)`. The options are HTCondor's letters.

    f makes the path absolute, u and w choose forward or back slashes, and q quotes it (with apostrophes if a
    is given too). `_select_parts` has the others.
    """
    path = without_quotes(_resolve(name, macros))
    if "f" in options:
        path = posixpath.join(macros.working_directory(), path.removeprefix("./"))
    if "u" in options:
        path = path.replace("\\", "/")
    if set(options) & set("pdnx"):
        path = _select_parts(options, path)
    if "w" in options:
        path = path.replace("/", "\\")
    if "q" not in options:
        return path
    mark = "'" if "a" in options else '"'
    return f"{mark}{path}{mark}"


def _select_parts(options: str, path: str) -> str:
    """The parts of a path that the options choose.

    p is the whole folder, each d one last part of it, n the file's stem and x its extension. b drops a
    trailing slash or a leading dot.
    """
    cut = path.rfind("/") + 1
    folder = path[:cut]
    file = path[cut:]
    stem, extension = posixpath.splitext(file)
    if "d" in options:
        folder = "/".join(folder.split("/")[-options.count("d") - 1 :])
    elif "p" not in options:
        folder = ""
    if "n" in options or (folder and "x" in options):
        return folder + (file if "x" in options else stem)
    if "x" in options:
        return extension[1:] if "b" in options else extension
    return folder.removesuffix("/") if "b" in options else folder


_FUNCTIONS: dict[str, Callable[[str, MacroScope], str]] = {
    "BASENAME": _basename,
    "CHOICE": _choice,
    "DIRNAME": lambda body, macros: _path_parts("p", body, macros),
    "ENV": _environment,
    "EVAL": _eval,
    "INT": _int,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "REAL": _real,
    "STRING": _string,
    "SUBSTR": _substring,
}


def call(function: str, body: str, macros: MacroScope) -> str:
    """The text that `$FUNCTION(body)` expands to. A name that is not in the table is a form of $F."""
    try:
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](body, macros)
        return _path_parts(function[1:].lower(), body, macros)
    except BadInput as error:
        # An error from a nested function or macro already says where it arose
        if error.cause.startswith(("$", "Macros")) and not error.cause.startswith("$ENV reads"):
            raise
        raise BadInput(f"${function}({excerpt(body)}): {error.cause.rstrip('.')}.") from None
