"""Importing configuration text, from an admin or from the file that the server is started with."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

from caraway.errors import BadInput
from caraway.language.config.macros import NAME
from caraway.language.config.reader import ConfigFile, format_knob, parse_file, parse_text
from caraway.language.strings import words
from scheduler.accounts import access
from scheduler.config.catalogue import Section, describe
from scheduler.config.checks import check_characters, quota_warnings, unused_settings
from scheduler.config.export import TAG_TEXTS, all_knobs
from scheduler.config.translation import store, table_of
from scheduler.config.values import ANY_HARDWARE, BUILT_IN, KnobError, Knobs, as_knob_error, detected
from scheduler.models import ConfigurationChange, User
from scheduler.operations.config.changes import configuration_change

log = logging.getLogger(__name__)

_STATIC_QUOTA = "GROUP_QUOTA_"
_DYNAMIC_QUOTA = "GROUP_QUOTA_DYNAMIC_"


@dataclass
class Imported:
    diff: str
    ignored: list[str]
    """The knobs and lines that have no effect."""
    warnings: list[str]


def import_text(text: str, by: User, *, replace: bool = False) -> Imported:
    """Read the text after the present configuration or, with `replace`, in its place."""
    access.require_admin(by)
    parsed = parse_text(text, BUILT_IN if replace else Knobs(all_knobs()).unexpanded)
    summary = "Replaced the configuration by an import" if replace else "Imported configuration"
    with _errors_with_line(parsed), configuration_change(by, summary) as outcome:
        not_stored = store(_merged({} if replace else all_knobs(), _written(parsed)))
        ignored = _ignored(parsed) + not_stored
        warnings = quota_warnings() + _machine_macro_warnings(parsed)
    return Imported(outcome.diff, ignored, warnings)


def import_file(path: Path, by: User | None) -> list[str]:
    """Apply what has changed in the file since it was last read, and return the knobs that have no effect.

    Starting again with the same file therefore changes nothing, and keeps edits made in the admin site.
    """
    parsed = parse_file(path, BUILT_IN)
    with _errors_with_line(parsed), configuration_change(by, f"Read {path}") as outcome:
        for warning in _machine_macro_warnings(parsed):
            log.warning("%s: %s", path, warning)
        reads = ConfigurationChange.objects.filter(file_knobs__isnull=False)
        last: dict[str, str] = reads.values_list("file_knobs", flat=True).first() or {}
        if parsed.texts == last:
            return _ignored(parsed)
        changed = _changed_knobs(parsed, last)
        not_stored = store(_merged(all_knobs(), changed, last.keys() - parsed.texts.keys()))
        outcome.file_knobs = parsed.texts
        return _ignored(parsed) + not_stored


def set_knobs(values: Mapping[str, str | None], by: User) -> Imported:
    """Set each knob as a line of a file would, or with None take it out. Raises KnobError."""
    with configuration_change(by, shorten(f"Set {', '.join(values)}", 200, placeholder="...")) as outcome:
        present = all_knobs()
        parsed = ConfigFile()
        earlier = Knobs(present).unexpanded
        for name, text in values.items():
            if not re.fullmatch(NAME, name):
                raise KnobError(name, f"{name[:60]} cannot be the name of a knob.")
            with as_knob_error(name):
                if text is not None:
                    parsed.assignments |= parse_text(format_knob(name, text), earlier).assignments
        not_stored = store(_merged(present, _written(parsed), map(str.upper, values)))
        ignored = _ignored(parsed) + not_stored
        warnings = quota_warnings() + _machine_macro_warnings(parsed)
    return Imported(outcome.diff, ignored, warnings)


def _written(parsed: ConfigFile) -> dict[str, str]:
    return {assignment.name: assignment.text for assignment in parsed.assignments.values()}


def _changed_knobs(parsed: ConfigFile, last: Mapping[str, str]) -> dict[str, str]:
    """The knobs that differ as written or through a macro, and those of a newly listed group or rule."""
    old = Knobs(last)
    new = Knobs(parsed.texts)

    def differs(name: str) -> bool:
        if last.get(name) != parsed.assignments[name].text:
            return True
        return not name.startswith(TAG_TEXTS) and old.text(name) != new.text(name)

    changed = {name for name in parsed.assignments if differs(name)}
    newly_listed: set[str] = set()
    for name in changed:
        if name.endswith("_NAMES"):  # such as GROUP_NAMES
            newly_listed |= set(words(new.text(name).upper())) - set(words(old.text(name).upper()))
    absent = parsed.assignments.keys() - set(map(str.upper, all_knobs()))
    changed |= {name for name in absent if not newly_listed.isdisjoint(_possible_owners(name))}
    return {knob.name: knob.text for name, knob in parsed.assignments.items() if name in changed}


def _possible_owners(knob: str) -> list[str]:
    """The names of the groups or rules that a knob could belong to: whatever follows an underscore."""
    stem = re.sub(r"_(REASON|SUBCODE|IS_WARNING)$", "", knob)
    return [name[underscore.end() :] for name in (knob, stem) for underscore in re.finditer("_", name)]


def _merged(present: Mapping[str, str], new: Mapping[str, str], unset: Iterable[str] = ()) -> dict[str, str]:
    """The present knobs with the new ones, and without those whose upper-case names are in `unset`."""
    for name, text in new.items():
        check_characters(name, text)
    gone = {*unset, *map(str.upper, new)}
    for name in map(str.upper, new):
        if name.startswith(_DYNAMIC_QUOTA):  # it replaces the group's static quota, which would otherwise win
            gone.add(_STATIC_QUOTA + name.removeprefix(_DYNAMIC_QUOTA))
    return {name: text for name, text in present.items() if name.upper() not in gone} | dict(new)


def _ignored(parsed: ConfigFile) -> list[str]:
    """The knobs that are neither stored nor used as a macro by one that is, and the lines skipped."""
    kept = set(map(str.upper, all_knobs())) - unused_settings()
    written = Knobs(all_knobs() | parsed.texts)
    for name in kept & parsed.assignments.keys():
        if not name.startswith(TAG_TEXTS):
            written.text(name)  # expanding it notes the macros that it uses
    effective = kept | written.macros.used
    unused = [knob.name for name, knob in parsed.assignments.items() if knob.text and name not in effective]
    return unused + parsed.skipped


def _is_pool_wide(name: str) -> bool:
    if knob := describe(name):
        return knob.section is not Section.MACHINES
    return not name.startswith(TAG_TEXTS) and table_of(name, "0") is not None


def _machine_macro_warnings(parsed: ConfigFile) -> list[str]:
    """A warning for each macro that describes a machine, such as DETECTED_CPUS, in a pool-wide knob."""
    written = Knobs(all_knobs() | parsed.texts)
    for name, assignment in parsed.assignments.items():
        if _is_pool_wide(name):
            with as_knob_error(assignment.name):
                written.text(name)
    used = (written.macros.used | parsed.consulted) - written.spellings.keys()
    return [
        f"$({name}) counts as {value} outside a machine's own knobs. Write the value that you mean."
        for name, value in detected("machine", ANY_HARDWARE).items()
        if name in used and name != "OPSYS"
    ]


@contextmanager
def _errors_with_line(parsed: ConfigFile) -> Iterator[None]:
    """Give an error about a knob the file and line at which that was set."""
    try:
        yield
    except KnobError as error:
        if assignment := parsed.assignments.get(error.knob.upper()):
            raise BadInput(error.cause, assignment.line, assignment.file) from None
        raise
