"""Knobs with their macros expanded, read as numbers, flags or text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.amounts import checked_number
from caraway.language.config.macros import Macros
from caraway.language.config.reader import flag_of, number_of
from caraway.language.lookalikes import LOOKALIKE, refuse_lookalikes
from caraway.language.old_strings import from_old
from caraway.protocol import Hardware
from scheduler.config.catalogue import DEFAULTS, KNOBS, Kind, describe

LARGEST_NUMBER = 1e15
# Stands in where a machine knob is read or checked with no machine in hand.
ANY_HARDWARE = Hardware(cpus=64, memory_mb=262_144, disk_kb=2**30, arch="X86_64")


class KnobError(BadInput):
    """A fault in one knob, which an import can trace to its line."""

    def __init__(self, knob: str, cause: str) -> None:
        super().__init__(cause)
        self.knob = knob


@contextmanager
def as_knob_error(knob: str) -> Iterator[None]:
    """Turn a BadInput raised in the block into a KnobError for this knob."""
    try:
        yield
    except BadInput as error:
        raise (error if isinstance(error, KnobError) else KnobError(knob, error.cause)) from None


def detected(machine: str, hardware: Hardware) -> dict[str, str]:
    """The macros that say what a machine really has."""
    cpus = str(hardware.cpus)
    return {
        "DETECTED_CPUS": cpus,
        "DETECTED_CORES": cpus,
        "DETECTED_CPUS_LIMIT": cpus,
        "DETECTED_MEMORY": str(hardware.memory_mb),
        "DETECTED_DISK": str(hardware.disk_kb),
        "FULL_HOSTNAME": machine,
        "HOSTNAME": machine.partition(".")[0],
        "ARCH": hardware.arch,
        "OPSYS": "LINUX",
    }


BUILT_IN = {"MINUTE": "60", "HOUR": "3600"} | DEFAULTS | detected("machine", ANY_HARDWARE)


class Knobs(Mapping[str, str]):
    """Upper-case names with their expanded text, defaults included. Look-ups take any letter case."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self.spellings = {name.upper(): name for name in settings}
        # An empty value puts a knob back to its default, as it does in HTCondor.
        self.unexpanded = BUILT_IN | {
            name.upper(): text for name, text in settings.items() if text or name.upper() not in KNOBS
        }
        self.macros = Macros(self.unexpanded)
        self._defaults: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        if name.upper() not in self.unexpanded:
            raise KeyError(name)
        return self.text(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.unexpanded)

    def __len__(self) -> int:
        return len(self.unexpanded)

    def text(self, name: str) -> str:
        """Empty for a knob that is neither set nor in the catalogue."""
        return self.macros.value(name) or self._default(name.upper())

    def _default(self, name: str) -> str:
        """The expanded default. It also replaces a value that expands to nothing, which would count as 0."""
        if name in DEFAULTS and name not in self._defaults:
            self._defaults[name] = self.macros.expand(DEFAULTS[name])
        return self._defaults.get(name, "")

    def expression(self, name: str) -> str:
        """The value in ClassAd syntax. A backslash in a string is an escape there, but not in a knob."""
        return from_old(self.text(name))

    def number(self, name: str) -> float:
        number = number_of(self.text(name) or "0")
        if number is None:
            raise self._invalid(name, "must be a number")
        return number

    def days_in_seconds(self, name: str) -> float | None:
        """A knob's number of days, in seconds. None if it is empty, which means for ever."""
        return self.number(name) * 86400 if self.text(name) else None

    def flag(self, name: str) -> bool:
        flag = flag_of(self.text(name))
        if flag is None:
            raise self._invalid(name, "must be true or false")
        return flag

    def _invalid(self, name: str, demand: str) -> BadInput:
        refuse_lookalikes(self.text(name), f"the value of {name}", LOOKALIKE)
        hint = " A comment needs a line of its own." if "#" in self.text(name) else ""
        return BadInput(f"{name} {demand}, and it is {self.text(name)[:60]}.{hint}")

    def _check_request(self, name: str) -> None:
        try:
            if self.text(name).lower() != "undefined":
                checked_number(self.expression(name), {})
        except BadInput:
            raise self._invalid(name, "must come to a number") from None

    def check(self, name: str) -> None:
        """Raise BadInput unless the knob's value is of the kind that the catalogue gives for it."""
        knob = describe(name)
        if knob is None or not self.text(name):
            return
        if knob.kind is Kind.FLAG:
            self.flag(name)
        elif knob.kind is Kind.EXPRESSION:
            classads.check(self.expression(name), what=name)
            if name.upper().startswith("JOB_DEFAULT_REQUEST"):
                self._check_request(name)
        elif knob.kind is not Kind.TEXT:
            if self.text(name).lower() in ("true", "false"):
                raise self._invalid(name, "must be a number")
            number = self.number(name)
            if number < 0 or (number == 0 and knob.kind is Kind.POSITIVE):
                least = "above zero" if knob.kind is Kind.POSITIVE else "zero or more"
                raise BadInput(f"{name} must be {least}, and it is {number:g}.")
            if number > LARGEST_NUMBER:
                raise BadInput(f"{name} must be at most {LARGEST_NUMBER:g}, and it is {number:g}.")
