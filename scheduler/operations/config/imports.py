"""Brings in configuration text: from an admin, or from the file that the server is started with."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

from caraway.errors import BadInput
from caraway.language.config_file import ConfigFile, format_knob, parse_file, parse_text
from caraway.language.config_macros import NAME
from caraway.language.strings import words
from scheduler.accounts import access
from scheduler.config.catalogue import Section, describe
from scheduler.config.checks import check_typing, quota_warnings, unused_settings
from scheduler.config.export import TAG_TEXTS, all_knobs
from scheduler.config.translation import store, table_of
from scheduler.config.values import ANY_HARDWARE, BUILT_IN, KnobError, Knobs, blaming, detected
from scheduler.models import ConfigurationChange, User
from scheduler.operations.config.changes import changing

log = logging.getLogger(__name__)

_STATIC, _DYNAMIC = "GROUP_QUOTA_", "GROUP_QUOTA_DYNAMIC_"


@dataclass
class Imported:
    diff: str
    ignored: list[str]
    warnings: list[str]


def import_text(text: str, by: User, *, replace: bool = False) -> Imported:
    """Read the text after the present configuration or, with `replace`, in its place."""
    access.require_admin(by)
    parsed = parse_text(text, BUILT_IN if replace else Knobs(all_knobs()).unexpanded)
    summary = "Replaced the configuration by an import" if replace else "Imported configuration"
    with _located(parsed), changing(by, summary) as outcome:
        written = {it.name: it.text for it in parsed.assignments.values()}
        missing = store(_merged({} if replace else all_knobs(), written))
        ignored, warnings = _ignored(parsed) + missing, quota_warnings() + _made_up(parsed)
    return Imported(outcome.diff, ignored, warnings)


def import_file(path: Path, by: User | None) -> list[str]:
    """Apply what has changed in the file since it was last read, and return what it says to no effect.

    So a start with the same file changes nothing, and leaves later edits in the admin site as they are.
    """
    parsed = parse_file(path, BUILT_IN)
    with _located(parsed), changing(by, f"Read {path}") as outcome:
        for warning in _made_up(parsed):
            log.warning("%s: %s", path, warning)
        reads = ConfigurationChange.objects.filter(file_knobs__isnull=False)
        last: dict[str, str] = reads.values_list("file_knobs", flat=True).first() or {}
        if parsed.texts == last:
            return _ignored(parsed)
        changed = _changed(parsed, last)
        missing = store(_merged(all_knobs(), changed, last.keys() - parsed.texts.keys()))
        outcome.file_knobs = parsed.texts
        return _ignored(parsed) + missing


def set_knobs(values: Mapping[str, str | None], by: User) -> Imported:
    """Set each knob as a line of a file would, or with None take it out. Raises KnobError."""
    with changing(by, shorten(f"Set {', '.join(values)}", 200, placeholder="...")) as outcome:
        present, parsed = all_knobs(), ConfigFile()
        earlier = Knobs(present).unexpanded
        for name, text in values.items():
            if not re.fullmatch(NAME, name):
                raise KnobError(name, f"{name[:60]} cannot be the name of a knob.")
            with blaming(name):
                if text is not None:
                    parsed.assignments |= parse_text(format_knob(name, text), earlier).assignments
        written = {it.name: it.text for it in parsed.assignments.values()}
        missing = store(_merged(present, written, map(str.upper, values)))
        ignored, warnings = _ignored(parsed) + missing, quota_warnings() + _made_up(parsed)
    return Imported(outcome.diff, ignored, warnings)


def _changed(parsed: ConfigFile, last: Mapping[str, str]) -> dict[str, str]:
    """The knobs that differ as written or through a macro, and those that a changed list may now name."""
    old, new = Knobs(last), Knobs(parsed.texts)

    def differs(name: str) -> bool:
        if last.get(name) != parsed.assignments[name].text:
            return True
        return not name.startswith(TAG_TEXTS) and old.text(name) != new.text(name)

    changed = {name for name in parsed.assignments if differs(name)}
    lists = [name for name in changed if name.endswith("_NAMES")]
    added = {
        it for name in lists for it in {*words(new.text(name).upper())} - {*words(old.text(name).upper())}
    }
    absent = parsed.assignments.keys() - set(map(str.upper, all_knobs()))
    changed |= {name for name in absent if not added.isdisjoint(_subjects(name))}
    return {it.name: it.text for name, it in parsed.assignments.items() if name in changed}


def _subjects(knob: str) -> list[str]:
    """The names of the groups or rules that the knob could be about."""
    stem = re.sub(r"_(REASON|SUBCODE|IS_WARNING)$", "", knob)
    return [name[gap.end() :] for name in (knob, stem) for gap in re.finditer("_", name)]


def _merged(present: Mapping[str, str], new: Mapping[str, str], unset: Iterable[str] = ()) -> dict[str, str]:
    for name, text in new.items():
        check_typing(name, text)
    gone = {*unset, *map(str.upper, new)}
    # A group's new dynamic quota takes the place of its old static one, which would win.
    gone |= {_STATIC + name.upper()[len(_DYNAMIC) :] for name in new if name.upper().startswith(_DYNAMIC)}
    return {name: text for name, text in present.items() if name.upper() not in gone} | dict(new)


def _ignored(parsed: ConfigFile) -> list[str]:
    kept = set(map(str.upper, all_knobs())) - unused_settings()
    written = Knobs(all_knobs() | parsed.texts)
    for name in kept & parsed.assignments.keys():
        if not name.startswith(TAG_TEXTS):
            written.text(name)  # the macros that went into a group, a limit or a rule had their effect
    effective = kept | written.macros.used
    return [
        it.name for name, it in parsed.assignments.items() if it.text and name not in effective
    ] + parsed.skipped


def _is_pool_wide(name: str) -> bool:
    if knob := describe(name):
        return knob.section is not Section.MACHINES
    return not name.startswith(TAG_TEXTS) and table_of(name, "0") is not None


def _made_up(parsed: ConfigFile) -> list[str]:
    """A warning for each fact of a machine that is used where there is no machine to tell it."""
    written = Knobs(all_knobs() | parsed.texts)
    for name, assignment in parsed.assignments.items():
        if _is_pool_wide(name):
            with blaming(assignment.name):
                written.text(name)
    used = (written.macros.used | parsed.consulted) - written.spellings.keys()
    return [
        f"$({name}) counts as {value} outside a machine's own knobs. Write the value that you mean."
        for name, value in detected("machine", ANY_HARDWARE).items()
        if name in used and name != "OPSYS"
    ]


@contextmanager
def _located(parsed: ConfigFile) -> Iterator[None]:
    try:
        yield
    except KnobError as error:
        if at := parsed.assignments.get(error.knob.upper()):
            raise BadInput(error.cause, at.line, at.file) from None
        raise
