"""Expands the macros of a submit description. Values that are the same for every job are expanded once."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping

from caraway.errors import BadInput
from caraway.language.submit import macro_functions
from caraway.language.submit.commands.table import COMMANDS
from caraway.language.submit.description import Setting
from caraway.language.submit.limits import MAX_JOB_TEXT, MAX_NESTING, MAX_VALUE
from caraway.language.submit.macro_syntax import NAME, Reference, Template, template
from caraway.language.submit.platforms import LINUX, Platform

_REFERENCE_COST = 20  # in characters, so that references to empty macros count against the limits too
_MAX_SHARED_TEXT = 2 * MAX_JOB_TEXT


def literal_text(text: str) -> str:
    """Escape a value so that neither macro expansion nor the match changes it."""
    return expanded_text(text.replace("$$(", "$$(DOLLARDOLLAR)("))


def expanded_text(text: str) -> str:
    """Escape a value from a job's ad against macro expansion, leaving `$$(...)` for the match to replace."""
    if "\n" in text or "\r" in text:
        raise BadInput("A value in a submit description cannot hold a line break.")
    escaped = text.replace("$", "$(DOLLAR)")
    if text.endswith("\\"):  # it would continue the line, so a macro that expands to nothing follows it
        return f"{escaped}$SUBSTR(DOLLAR,1)"
    return escaped


def built_in(now: float, file: str | None, platform: Platform | None) -> dict[str, str]:
    """The macros that are defined before the first line. A description may override them."""
    year, month, day = time.strftime("%Y %m %d", time.localtime(now)).split()
    opsys = platform.opsys if platform else LINUX
    return {
        "dollar": "$",
        **({"arch": platform.arch} if platform else {}),
        "opsys": opsys,
        "islinux": str(int(opsys == LINUX)),
        "iswindows": "0",
        "submit_file": file or "",
        "submit_time": str(int(now)),
        "year": year,
        "month": month,
        "day": day,
    }


class Macros:
    """The macros in force at one queue statement or line. Names are in lower case.

    Reading a value that belongs to the current job sets `varied`. A caller clears it first, to learn whether
    what it reads differs from job to job.
    """

    def __init__(
        self,
        settings: Mapping[str, Setting],
        defaults: Mapping[str, str],
        directory: str | None,
        environment: Mapping[str, str] | None,
        seed: int,
    ) -> None:
        self.settings = settings
        self.directory = directory
        self.environment = environment
        self.varied = False
        self.characters_built = 0
        """How many characters have been produced for the current job."""
        self._defaults = defaults
        self._seed = seed
        self._shared: dict[str, str | None] = {}
        self._shared_size = 0
        self.per_job: dict[str, str] = {}
        """The values that belong to the current job."""
        self._items: Mapping[str, str] = {}
        self._expanding: list[str] = []

    def start_job(self, ids: dict[str, str], items: Mapping[str, str]) -> None:
        """Move to the next job, given its ids and its queue variables, whose values may hold macros.

        Both mappings must have the same names for every job.
        """
        self.per_job = ids
        self._items = items
        self.characters_built = 0

    def value(self, name: str) -> str | None:
        """The macro's expanded value, or None if it is not defined."""
        if name in self._shared:
            return self._shared[name]
        if name in self.per_job:
            self.varied = True
            return self.per_job[name]
        is_per_job = name in self._items
        if is_per_job:
            text = self._items[name]
        elif name in self.settings:
            text = self.settings[name].value
        elif name == "jobid" and "process" in self.per_job:
            text = "$(Cluster).$(Process)"
        else:
            return self._cache_shared(name, self._defaults.get(name))
        if "$" in text:
            # Borrow `varied` to learn whether this expansion reads anything of the current job
            outer_varied = self.varied
            self.varied = is_per_job
            text = self._expand_macro(name, text)
            is_per_job = self.varied
            self.varied = outer_varied
        if is_per_job:
            self.varied = True
            self.per_job[name] = text
        else:
            self._cache_shared(name, text)
        return text

    def _cache_shared(self, name: str, text: str | None) -> str | None:
        """Cache a value that is the same for every job. The cache is emptied when it grows too large."""
        self._shared_size += len(name) + len(text or "") + _REFERENCE_COST
        if self._shared_size > _MAX_SHARED_TEXT:
            self._shared = {}
            self._shared_size = 0
        self._shared[name] = text
        return text

    def _expand_macro(self, name: str, text: str) -> str:
        """Expand a macro's text, and refuse a loop or too deep a nesting."""
        path = self._expanding
        if name in path:
            loop = " -> ".join([*path[path.index(name) :], name])
            raise BadInput(f"Macros refer to one another in a loop: {loop}.")
        if len(path) >= MAX_NESTING:
            raise BadInput(f"Macros nest more than {MAX_NESTING} deep.")
        path.append(name)
        try:
            return self._expand_template(template(text))
        finally:
            path.pop()

    def expand(self, text: str) -> str:
        return self._expand_template(template(text))

    def _expand_template(self, parts: Template) -> str:
        pieces = []
        size = 0
        for part in parts:
            if isinstance(part, str):
                piece = part
            else:
                piece = self._expand_name(part.name) if part.name else self._expand_reference(part)
            size += len(piece)
            if size > MAX_VALUE:
                raise BadInput(f"Macros expand to more than {MAX_VALUE:,} characters in one value.")
            pieces.append(piece)
        self.characters_built += size + _REFERENCE_COST * len(parts)
        if self.characters_built > MAX_JOB_TEXT:
            raise BadInput(f"Macros expand to more than {MAX_JOB_TEXT:,} characters for one job.")
        return "".join(pieces)

    def _expand_name(self, name: str) -> str:
        value = self.value(name)
        if value is None and name == "arch":
            raise BadInput("$(ARCH) is the submitter's, so it works only with condor_submit. Write it out.")
        return value or ""

    def _expand_reference(self, reference: Reference) -> str:
        """Expand a reference that is more than a name: a function, a default or a nested reference."""
        self._expanding.append("$(...)")  # counts towards the nesting, which keeps Python's stack shallow
        try:
            body = self._expand_template(reference.body)
        finally:
            self._expanding.pop()
        if reference.function:
            return macro_functions.call(reference.function, body, self)
        name, _, default = body.partition(":")
        if body and not NAME.fullmatch(name):
            return f"$({body})"
        key = name.lower()
        value = self.value(key)
        if value:
            return value
        return "" if self._has_text(key) else default

    def _has_text(self, name: str) -> bool:
        """Whether the macro's unexpanded text is not empty. If it is empty, HTCondor takes the default."""
        if name in self._items:
            return bool(self._items[name])
        return name in self.settings and bool(self.settings[name].value)

    def working_directory(self) -> str:
        """Where `$Ff` starts from: initialdir, or the submit folder while initialdir itself is expanded."""
        names = COMMANDS["initialdir"]
        is_expanding_initialdir = bool(set(names) & set(self._expanding))
        given = None if is_expanding_initialdir else next(filter(None, map(self.value, names)), None)
        return os.path.join(self.directory or "", given or "")

    def draw(self, choices: int) -> int:
        """A random number below `choices`. For one job and macro, submitter and server get the same."""
        import random

        self.varied = True
        key = f"{self._seed} {self.per_job.get('process')} {self._expanding}"
        # One dot for each draw so far, kept with the job's values so that the next job starts again
        draws = self.per_job.get(key, "") + "."
        self.per_job[key] = draws
        return random.Random(f"{key} {len(draws)}").randrange(choices)


def with_earlier_value(name: str, text: str, earlier: str | None) -> str:
    """Write a macro's earlier value into its new one, so that `path = $(path)/a` extends it."""

    def replaced(parts: Template) -> str:
        pieces = []
        size = 0
        for part in parts:
            if isinstance(part, str):
                pieces.append(part)
            else:
                body = replaced(part.body)
                named, _, default = body.partition(":")
                if part.function or named.lower() != name:
                    pieces.append(f"${part.function}({body})")
                else:
                    pieces.append(earlier or default)
            size += len(pieces[-1])
            if size > MAX_VALUE:
                raise BadInput(f"The value of {name} is longer than {MAX_VALUE:,} characters.")
        return "".join(pieces)

    return replaced(template(text)) if f"$({name}" in text.lower() else text
