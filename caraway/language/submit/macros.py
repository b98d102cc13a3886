"""Expands macros, and knows which results differ from job to job so that the rest are worked out once."""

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
_MOST_SHARED = 2 * MAX_JOB_TEXT


def literal_text(text: str) -> str:
    """Escape a value so that neither macro expansion nor the match changes it."""
    return expanded_text(text.replace("$$(", "$$(DOLLARDOLLAR)("))


def expanded_text(text: str) -> str:
    """Escape a value from a job's ad, in which the match has yet to replace each `$$(...)`."""
    if "\n" in text or "\r" in text:
        raise BadInput("A value in a submit description cannot hold a line break.")
    escaped = text.replace("$", "$(DOLLAR)")
    return f"{escaped}$SUBSTR(DOLLAR,1)" if text.endswith("\\") else escaped  # or it would continue the line


def built_in(now: float, file: str | None, platform: Platform | None) -> dict[str, str]:
    """The macros that stand before the first line. A description may set them anew."""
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
    """The macros at one place in a description. Names are in lower case.

    Reading anything that belongs to the present job sets `varied`; callers clear it to learn what they read.
    """

    def __init__(
        self,
        settings: Mapping[str, Setting],
        defaults: Mapping[str, str],
        directory: str | None,
        environment: Mapping[str, str] | None,
        seed: int,
    ) -> None:
        self.settings, self.directory, self.environment = settings, directory, environment
        self.varied = False
        self.spent = 0
        self._defaults, self._seed = defaults, seed
        self._shared: dict[str, str | None] = {}
        self._shared_size = 0
        self.own: dict[str, str] = {}
        """The values that belong to the present job."""
        self._items: Mapping[str, str] = {}
        self._path: list[str] = []

    def start_job(self, ids: dict[str, str], items: Mapping[str, str]) -> None:
        """Both must have the same names for each job. Items may hold macros themselves."""
        self.own, self._items, self.spent = ids, items, 0

    def value(self, name: str) -> str | None:
        if name in self._shared:
            return self._shared[name]
        if name in self.own:
            self.varied = True
            return self.own[name]
        own = name in self._items
        if own:
            text = self._items[name]
        elif name in self.settings:
            text = self.settings[name].value
        elif name == "jobid" and "process" in self.own:
            text = "$(Cluster).$(Process)"
        else:
            return self._share(name, self._defaults.get(name))
        if "$" in text:
            varied, self.varied = self.varied, own
            text = self._within(name, text)
            own, self.varied = self.varied, varied
        if own:
            self.varied = True
            self.own[name] = text
        else:
            self._share(name, text)
        return text

    def _share(self, name: str, text: str | None) -> str | None:
        """Keep a value for the later jobs. Each of them may read other macros, so not all are kept."""
        self._shared_size += len(name) + len(text or "") + _REFERENCE_COST
        if self._shared_size > _MOST_SHARED:
            self._shared, self._shared_size = {}, 0
        self._shared[name] = text
        return text

    def _within(self, name: str, text: str) -> str:
        path = self._path
        if name in path:
            loop = " -> ".join([*path[path.index(name) :], name])
            raise BadInput(f"Macros refer to one another in a loop: {loop}.")
        if len(path) >= MAX_NESTING:
            raise BadInput(f"Macros nest more than {MAX_NESTING} deep.")
        path.append(name)
        try:
            return self._filled(template(text))
        finally:
            path.pop()

    def expand(self, text: str) -> str:
        return self._filled(template(text))

    def _filled(self, parts: Template) -> str:
        pieces, size = [], 0
        for part in parts:
            if isinstance(part, str):
                piece = part
            else:
                piece = self._named(part.name) if part.name else self._called(part)
            size += len(piece)
            if size > MAX_VALUE:
                raise BadInput(f"Macros expand to more than {MAX_VALUE:,} characters in one value.")
            pieces.append(piece)
        self.spent += size + _REFERENCE_COST * len(parts)
        if self.spent > MAX_JOB_TEXT:
            raise BadInput(f"Macros expand to more than {MAX_JOB_TEXT:,} characters for one job.")
        return "".join(pieces)

    def _named(self, name: str) -> str:
        value = self.value(name)
        if value is None and name == "arch":
            raise BadInput("$(ARCH) is the submitter's, so it works only with condor_submit. Write it out.")
        return value or ""

    def _called(self, reference: Reference) -> str:
        self._path.append("$(...)")  # counts towards the nesting, which keeps Python's stack shallow
        try:
            body = self._filled(reference.body)
        finally:
            self._path.pop()
        if reference.function:
            return macro_functions.call(reference.function, body, self)
        name, _, default = body.partition(":")
        if body and not NAME.fullmatch(name):
            return f"$({body})"
        value = self.value(key := name.lower())
        return value or ("" if self._is_written(key) else default)

    def _is_written(self, name: str) -> bool:
        """Whether it has a value before its own macros are expanded. If not, HTCondor takes the default."""
        if name in self._items:
            return bool(self._items[name])
        return name in self.settings and bool(self.settings[name].value)

    def working_directory(self) -> str:
        """Where `$Ff` starts from: initialdir, or the submit folder while initialdir itself is expanded."""
        names = COMMANDS["initialdir"]
        given = None if set(names) & set(self._path) else next(filter(None, map(self.value, names)), None)
        return os.path.join(self.directory or "", given or "")

    def draw(self, choices: int) -> int:
        """A random number below `choices`, the same on both sides for the same job and macro."""
        import random

        self.varied = True
        place = f"{self._seed} {self.own.get('process')} {self._path}"
        earlier = self.own[place] = self.own.get(place, "") + "."
        return random.Random(f"{place} {len(earlier)}").randrange(choices)


def with_earlier_value(name: str, text: str, earlier: str | None) -> str:
    """Write a macro's earlier value into its new one, so that `path = $(path)/a` extends it."""

    def replaced(parts: Template) -> str:
        pieces, size = [], 0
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
