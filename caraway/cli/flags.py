"""Parses command lines as HTCondor does: one dash or two, abbreviated names, modifiers after a colon."""

from __future__ import annotations

from collections.abc import Sequence

from caraway.cli.output import print_stdout, version_text
from caraway.errors import BadInput
from caraway.language.old_strings import from_old


class Flag:
    """One flag that a command takes. In `Flag("con|straint EXPR", help)`, -con is the shortest form.

    Each word after the name stands for one value. A value that ends in "..." takes all the words up to the
    next flag. Other spellings follow a comma, as in "autof|ormat,af". If an abbreviation fits several flags,
    it means the first in the command's list.
    """

    def __init__(self, spec: str, help: str) -> None:
        spellings, *self.values = spec.split()
        self.spellings = [(each.partition("|")[0], each.replace("|", "")) for each in spellings.split(",")]
        self.name = self.spellings[0][1]
        self.help = help

    def matches(self, typed: str) -> bool:
        return any(
            typed.startswith(shortest) and whole.startswith(typed) for shortest, whole in self.spellings
        )

    def synopsis(self) -> str:
        return " ".join([", ".join(f"-{whole}" for _, whole in self.spellings), *self.values])


class FlagUse:
    """One use of a flag: its full name, the text after its colon, its values, and the words before it."""

    def __init__(self, name: str, modifier: str, values: list[str], words_before: int = 0) -> None:
        self.name = name
        self.modifier = modifier
        self.values = values
        self.words_before = words_before


class Arguments:
    """A parsed command line. `words` are the arguments that are not flags. Flags go by their full name."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self.uses: list[FlagUse] = []

    def __contains__(self, name: str) -> bool:
        return any(use.name == name for use in self.uses)

    def values(self, name: str) -> list[str]:
        """The values of every use of the flag, in order."""
        return [value for use in self.uses if use.name == name for value in use.values]

    def value(self, name: str) -> str | None:
        """The flag's last value, or None if it was not given."""
        return next(reversed(self.values(name)), None)

    def expressions(self, name: str) -> list[str]:
        """The flag's values as ClassAd expressions, with string escapes converted for the pool."""
        return [from_old(text) for text in self.values(name)]

    def modifier(self, name: str) -> str:
        return "".join(use.modifier for use in self.uses if use.name == name)

    def integers(self, name: str) -> list[int]:
        for text in self.values(name):
            if not is_integer(text):
                raise BadInput(f"-{name} needs a whole number, not {text!r}.")
        return [int(text) for text in self.values(name)]

    def integer(self, name: str) -> int | None:
        return next(reversed(self.integers(name)), None)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """The flag's value, which must be one of the choices. The first is the default."""
        text = (self.value(name) or choices[0]).lower()
        if text not in choices:
            raise BadInput(f"-{name} must be one of {', '.join(choices)}, not {text!r}.")
        return text


COMMON = (
    Flag("h|elp", "Show this text"),
    Flag("vers|ion", "Show the version"),
    Flag("deb|ug,expert", "Accepted, and has no effect"),
)


def is_integer(text: str) -> bool:
    digits = text[1:] if text.startswith(("+", "-")) else text
    return digits.isascii() and digits.isdigit() and len(digits) < 19


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word.lstrip("-")[:1].isalpha()


def parse(argv: Sequence[str], usage: str, flags: Sequence[Flag], flags_first: bool = False) -> Arguments:
    """Parse a command line, or raise BadInput. -help and -version print their text and exit.

    The usage's first line starts with the command's name. With `flags_first`, flags end at the first word, as
    they do before a command to run.
    """
    arguments = Arguments()
    remaining = list(reversed(argv))
    while remaining:
        word = remaining.pop()
        if word == "--":
            arguments.words += reversed(remaining)
            break
        if flags_first and not _is_flag(word):
            arguments.words += [word, *reversed(remaining)]
            break
        if not _is_flag(word):
            arguments.words.append(word)
            continue
        spelling, equals, attached = word.lstrip("-").partition("=")
        typed, _, modifier = spelling.partition(":")
        flag = next((flag for flag in (*flags, *COMMON) if flag.matches(typed)), None)
        if flag is None or (equals and not flag.values):
            raise BadInput(f"Unrecognized argument {word}. -help lists the flags.")
        if flag in COMMON:
            _run_common_flag(flag, usage, flags)
        if equals:
            remaining.append(attached)
        values = _take_values(flag, remaining)
        arguments.uses.append(FlagUse(flag.name, modifier, values, len(arguments.words)))
    return arguments


def _take_values(flag: Flag, remaining: list[str]) -> list[str]:
    """Pop the flag's values off `remaining`, which holds the rest of the command line in reverse."""
    values = []
    if flag.values and flag.values[0].endswith("..."):
        while remaining and not _is_flag(remaining[-1]):
            values.append(remaining.pop())
    else:
        values = [remaining.pop() for _ in flag.values if remaining]
    if len(values) < len(flag.values):
        raise BadInput(f"-{flag.name} must be followed by {' '.join(flag.values)}")
    return values


def _run_common_flag(flag: Flag, usage: str, flags: Sequence[Flag]) -> None:
    if flag.name == "help":
        print_stdout(f"Usage: {usage.strip()}\n\nFlags, which may be shortened:")
        for each in (*flags, *COMMON):
            print_stdout(f"  {each.synopsis():29} " + each.help.replace("\n", "\n" + " " * 32))
        raise SystemExit(0)
    if flag.name == "version":
        print_stdout(version_text())
        raise SystemExit(0)
