"""Command lines in HTCondor's manner: one dash or two, names cut short, and modifiers after a colon."""

from __future__ import annotations

from collections.abc import Sequence

from caraway.cli.output import say
from caraway.errors import BadInput
from caraway.language.old_strings import from_old


class Flag:
    """`Flag("con|straint EXPR", help)`: -con is the least that may be typed, and one value follows.

    Other spellings follow a comma, as in "autof|ormat,af". A value that ends in "..." takes all the words up
    to the next flag. Where a short form fits several flags, the first in the command's list has it.
    """

    def __init__(self, spec: str, help: str) -> None:
        spellings, *self.values = spec.split()
        self.spellings = [(each.partition("|")[0], each.replace("|", "")) for each in spellings.split(",")]
        self.name = self.spellings[0][1]
        self.help = help

    def answers_to(self, typed: str) -> bool:
        return any(typed.startswith(least) and whole.startswith(typed) for least, whole in self.spellings)

    def synopsis(self) -> str:
        return " ".join([", ".join(f"-{whole}" for _, whole in self.spellings), *self.values])


class Given:
    """One use of a flag."""

    def __init__(self, name: str, modifier: str, values: list[str], words_before: int = 0) -> None:
        self.name, self.modifier, self.values, self.words_before = name, modifier, values, words_before


class Arguments:
    """A parsed command line. Flags are asked for by their whole first name."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self.given: list[Given] = []

    def __contains__(self, name: str) -> bool:
        return any(given.name == name for given in self.given)

    def values(self, name: str) -> list[str]:
        return [value for given in self.given if given.name == name for value in given.values]

    def value(self, name: str) -> str | None:
        """The last one given."""
        return next(reversed(self.values(name)), None)

    def expressions(self, name: str) -> list[str]:
        """Values that are expressions as people type them, in the syntax that the pool takes."""
        return [from_old(text) for text in self.values(name)]

    def modifier(self, name: str) -> str:
        return "".join(given.modifier for given in self.given if given.name == name)

    def integers(self, name: str) -> list[int]:
        for text in self.values(name):
            if not is_integer(text):
                raise BadInput(f"-{name} needs a whole number, not {text!r}.")
        return [int(text) for text in self.values(name)]

    def integer(self, name: str) -> int | None:
        return next(reversed(self.integers(name)), None)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """The first choice is the default."""
        if (text := (self.value(name) or choices[0]).lower()) not in choices:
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
    """The usage's first line starts with the command's name. -help and -version print and exit.

    With `flags_first`, the first word and all that follows it are words.
    """
    arguments, waiting = Arguments(), list(reversed(argv))
    while waiting:
        word = waiting.pop()
        if word == "--" or (flags_first and not _is_flag(word)):
            arguments.words += [word] * (word != "--") + waiting[::-1]
            break
        if not _is_flag(word):
            arguments.words.append(word)
            continue
        spelt, equals, attached = word.lstrip("-").partition("=")
        typed, _, modifier = spelt.partition(":")
        flag = next((flag for flag in (*flags, *COMMON) if flag.answers_to(typed)), None)
        if flag is None or (equals and not flag.values):
            raise BadInput(f"Unrecognized argument {word}. -help lists the flags.")
        if flag in COMMON:
            _answer(flag, usage, flags)
        if equals:
            waiting.append(attached)
        arguments.given.append(Given(flag.name, modifier, _take_values(flag, waiting), len(arguments.words)))
    return arguments


def _take_values(flag: Flag, waiting: list[str]) -> list[str]:
    values = []
    if flag.values and flag.values[0].endswith("..."):
        while waiting and not _is_flag(waiting[-1]):
            values.append(waiting.pop())
    else:
        values = [waiting.pop() for _ in flag.values if waiting]
    if len(values) < len(flag.values):
        raise BadInput(f"-{flag.name} must be followed by {' '.join(flag.values)}")
    return values


def _answer(flag: Flag, usage: str, flags: Sequence[Flag]) -> None:
    if flag.name == "help":
        say(f"Usage: {usage.strip()}\n\nFlags, which may be shortened:")
        for each in (*flags, *COMMON):
            say(f"  {each.synopsis():29} " + each.help.replace("\n", "\n" + " " * 32))
        raise SystemExit(0)
    if flag.name == "version":
        from caraway.cli.commands.version import main

        raise SystemExit(main([]))
