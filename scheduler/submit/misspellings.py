"""Warnings for an accounting group or concurrency limit whose name is close to a configured one.

Any name is accepted, so a misspelt one would silently escape its quota or limit.
"""

from __future__ import annotations

from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import cached_property

from caraway.errors import BadInput
from caraway.language.concurrency import parse_limits
from caraway.language.prose import excerpt
from caraway.language.values import constant
from scheduler.models import AccountingGroup, Cluster, ConcurrencyLimit, Job
from scheduler.models.submissions import Universe

ATTRIBUTES_READ = ("accountinggroup", "acctgroupuser", "concurrencylimits")
_MIN_SIMILARITY = 0.75  # two letters swapped in a name of four
_MAX_NAMES = 20  # every job of a cluster may have a name of its own
_MAX_NAME_LENGTH = 200


class SpellingCheck:
    """Checks the jobs of one cluster, and reads the groups or the limits only once a job names one."""

    def __init__(self, cluster: Cluster, owner: str, warnings: list[str]) -> None:
        self._cluster = cluster
        self._owner = owner
        self._warnings = warnings
        self._unknown: set[tuple[str, str]] = set()
        self._last: dict[str, str] | None = None

    def check(self, job: Job) -> None:
        if self._cluster.universe == Universe.GRID:  # a grid job uses another pool's names
            return
        own = {name.lower(): text for name, text in job.attributes.items() if name.lower() in ATTRIBUTES_READ}
        if own == self._last:
            return
        self._last = own
        shared = self._cluster.lowered_ad
        charged, user, limits = (
            constant(own.get(name) or shared.get(name, "undefined")) for name in ATTRIBUTES_READ
        )
        user = user or self._owner
        if isinstance(charged, str) and charged not in ("", user):
            self._check_group(charged.removesuffix(f".{user}"))
        try:
            names = parse_limits(limits) if isinstance(limits, str) else {}
        except BadInput:  # the negotiator says so, as the reason why the job waits
            return
        for name in names:
            self._check_limit(name)

    @cached_property
    def _groups(self) -> dict[str, str]:
        return {name.lower(): name for name in AccountingGroup.objects.values_list("name", flat=True)}

    @cached_property
    def _limits(self) -> set[tuple[str, bool]]:
        rows = ConcurrencyLimit.objects.values_list("name", "is_set_default")
        return {(name.lower(), is_set_default) for name, is_set_default in rows}

    def _check_group(self, written: str) -> None:
        """Compare the name with the groups under its deepest ancestor that exists."""
        if written.lower() in self._groups or not self._is_new("group", written.lower()):
            return
        parts = written.lower().split(".")
        ancestors = [".".join(parts[: depth + 1]) for depth in range(len(parts))]
        within = next((f"{ancestor}." for ancestor in reversed(ancestors) if ancestor in self._groups), "")
        pairs = [
            (".".join(parts[: name.count(".") + 1]), name) for name in self._groups if name.startswith(within)
        ]
        if meant := _closest(pairs):
            self._warn("accounting group", written, self._groups[meant])

    def _check_limit(self, name: str) -> None:
        prefix, dot, rest = name.partition(".")
        known = (name, False) in self._limits or (dot and (prefix, True) in self._limits)
        if known or not self._is_new("limit", name):
            return
        others = (
            f"{it}.{rest}" if is_set_default else it
            for it, is_set_default in self._limits
            if dot or not is_set_default
        )
        if meant := _closest((name, other) for other in others):
            self._warn("concurrency limit", name, meant)

    def _is_new(self, kind: str, name: str) -> bool:
        """Whether to check this name, which is then remembered. Only the first few names are checked."""
        if (kind, name) in self._unknown or len(self._unknown) >= _MAX_NAMES or len(name) > _MAX_NAME_LENGTH:
            return False
        self._unknown.add((kind, name))
        return True

    def _warn(self, what: str, written: str, meant: str) -> None:
        self._warnings.append(f"This pool has no {what} '{excerpt(written)}'. Did you mean {meant}?")


def _closest(pairs: Iterable[tuple[str, str]]) -> str | None:
    """Of pairs of a written name and a configured one, the configured name of the most alike."""
    similarity, meant = max(((_similarity(*pair), pair[1]) for pair in pairs), default=(0, None))
    return meant if similarity >= _MIN_SIMILARITY else None


def _similarity(written: str, configured: str) -> float:
    """Parts that both have are left out, or all the names of one set would seem alike."""
    ours = written.split(".")
    theirs = configured.split(".")
    for end in (0, -1):
        while ours and theirs and ours[end] == theirs[end]:
            del ours[end], theirs[end]
    return SequenceMatcher(None, ".".join(ours), ".".join(theirs)).ratio()
