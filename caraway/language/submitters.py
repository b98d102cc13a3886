"""Who a job is charged to: a group and a user. Either name may hold dots, so the two are kept apart."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

NICE = "nice-user"
"""The group of `nice_user` jobs. Every pool has it, with no quota."""


class SubmitterName(NamedTuple):
    group: str
    """Empty if the job has no group."""
    user: str

    def __str__(self) -> str:
        """HTCondor's spelling, which two submitters may share."""
        return f"{self.group}.{self.user}" if self.group else self.user

    @property
    def is_nice(self) -> bool:
        return self.group.lower() == NICE


class GroupNames:
    """The groups that an admin has listed. Jobs may name them in any letter case."""

    def __init__(self, listed: Iterable[str]) -> None:
        self._by_lower = {name.lower(): name for name in (NICE, *listed)}

    def __contains__(self, written: str) -> bool:
        return written.lower() in self._by_lower

    def deepest(self, written: str) -> tuple[str, list[str]]:
        """The deepest listed group that a dotted name starts with, or "", and the parts that follow it."""
        parts = written.split(".") if written else []
        for depth in range(len(parts), 0, -1):
            if listed := self._by_lower.get(".".join(parts[:depth]).lower()):
                return listed, parts[depth:]
        return "", parts

    def charged(self, asked: SubmitterName, keeps_unlisted: bool) -> SubmitterName:
        """Who is charged for a job that asks for this group and user.

        An unlisted group would give the user a second share, so it is dropped. With `keeps_unlisted` it
        becomes part of the user's name, as in HTCondor.
        """
        group, unlisted = self.deepest(asked.group)
        return SubmitterName(group, ".".join([*unlisted, asked.user]) if keeps_unlisted else asked.user)

    def read(self, written: str, usernames: Container[str]) -> SubmitterName:
        """The submitter that an admin means by `user`, `group.user` or `group/user`.

        A name that is a user's own means that user, whatever group it starts with.
        """
        group, slash, user = written.partition("/")
        if slash:
            return SubmitterName(self._by_lower.get(group.lower(), group), user)
        if written in usernames:
            return SubmitterName("", written)
        group, _, user = written.rpartition(".")
        return self.charged(SubmitterName(group, user), keeps_unlisted=True)

    def write(self, name: SubmitterName, usernames: Container[str]) -> str:
        """A spelling that `read` turns back into this submitter: HTCondor's, unless that is ambiguous."""
        return str(name) if self.read(str(name), usernames) == name else f"{name.group}/{name.user}"


def readable(submitter: str) -> str:
    """A submitter's name for a page, where `nice-user.ann` would look like another person."""
    user = submitter.removeprefix(f"{NICE}.")
    return submitter if user == submitter else f"{user} (nice jobs)"


def person_in(charged: str, people: Container[str]) -> str:
    """The person that a charged user's name stands for: `ann` for `tides.ann`, where tides is not listed."""
    return next((name for name in endings_of(charged) if name in people), charged)


def endings_of(dotted: str) -> list[str]:
    """`a.b.c`, `b.c` and `c`."""
    parts = dotted.split(".")
    return [".".join(parts[start:]) for start in range(len(parts))]


def ending_in(accounting_group: str, user: str) -> SubmitterName | None:
    """Split an AccountingGroup of the form `user` or `group.user`. None if it does not end in this user."""
    if accounting_group == user:
        return SubmitterName("", user)
    if accounting_group.endswith(f".{user}"):
        return SubmitterName(accounting_group.removesuffix(f".{user}"), user)
    return None
