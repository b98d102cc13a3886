"""Unix accounts: which one a job gets, and touching files as that account."""

import contextlib
import ctypes
import errno
import functools
import os
import platform
import pwd
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from caraway.agent.failures import RunFailure
from caraway.protocol import Accounts, Blame
from caraway.protocol.hold_codes import HoldCode

FIRST_SLOT_UID = 60600
REMEMBER_SECONDS = 30

# setgroups, setresgid and setresuid. The C library's own wrappers would change every thread at once.
SYSTEM_CALLS = {"x86_64": (116, 119, 117), "aarch64": (159, 149, 147), "ppc64le": (81, 169, 164)}
_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Account:
    """A Unix account that a job or an agent request is done as."""

    name: str
    home: str | None
    credentials: tuple[int, int, tuple[int, ...]] | None  # uid, gid and groups. None: the agent's own

    def with_group(self, group: int | None) -> "Account":
        """The account with one more supplementary group. The agent's own needs none."""
        if self.credentials is None or group is None or group in self.credentials[2]:
            return self
        uid, gid, groups = self.credentials
        return replace(self, credentials=(uid, gid, (*groups, group)))

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        """Give this thread, and no other, only the account's rights. Never await in it, and never nest it."""
        if self.credentials is None:
            yield
            return
        uid, gid, groups = self.credentials
        own_gid = os.getegid()
        own_groups = tuple(os.getgroups())
        set_groups, set_gid, set_uid = SYSTEM_CALLS[platform.machine()]
        try:
            _call(set_groups, len(groups), (ctypes.c_uint * len(groups))(*groups))
            _call(set_gid, -1, gid, -1)
            _call(set_uid, -1, uid, -1)
            yield
        finally:
            _call(set_uid, -1, 0, -1)
            _call(set_gid, -1, own_gid, -1)
            _call(set_groups, len(own_groups), (ctypes.c_uint * len(own_groups))(*own_groups))


def _call(*arguments: object) -> None:
    if _libc.syscall(*arguments) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def own_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # as in a container started with --user
        return str(os.geteuid())


def describe_accounts(allow_root: bool, run_others_as_self: bool) -> Accounts:
    return Accounts(
        own=own_name(),
        can_switch=os.geteuid() == 0,
        allow_root=allow_root,
        run_others_as_self=run_others_as_self,
    )


class AccountFinder:
    """Looks up Unix accounts, if the agent's rules let it act for them, and caches them briefly."""

    def __init__(self, rules: Accounts, first_slot_uid: int = FIRST_SLOT_UID) -> None:
        self.rules = rules
        self.first_slot_uid = first_slot_uid
        self._remembered = functools.lru_cache(maxsize=1024)(self._look_up)

    def find(self, name: str | None, slot_index: int = 0) -> Account:
        """The named account, or with no name the uid reserved for the slot. Raises RunFailure to refuse.

        It may wait on a directory server, so call it on a worker thread.
        """
        period = time.monotonic() // REMEMBER_SECONDS  # part of the cache's key, so that entries expire
        return self._remembered(name, 0 if name else slot_index, period)

    def _look_up(self, name: str | None, slot_index: int, _period: float) -> Account:
        if refusal := self.rules.refusal(name):
            raise _refuse(f"This machine cannot act for {name or 'an owner with no account'}: {refusal}")
        if name == self.rules.own or not self.rules.can_switch:
            return Account(self.rules.own, os.path.expanduser(f"~{self.rules.own}"), None)
        if name is None:
            return self._reserved(self.first_slot_uid + slot_index)
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            raise _refuse(f"There is no Unix account named {name} on this machine") from None
        if entry.pw_uid == 0 and not self.rules.allow_root:
            raise _refuse(f"The account {name} has uid 0, and this machine's agent refuses root's jobs")
        groups = tuple(os.getgrouplist(name, entry.pw_gid))
        return Account(name, entry.pw_dir, (entry.pw_uid, entry.pw_gid, groups))

    @staticmethod
    def _reserved(uid: int) -> Account:
        try:
            taken_by = pwd.getpwuid(uid).pw_name
        except KeyError:
            return Account(f"uid {uid}", None, (uid, uid, ()))
        raise _refuse(f"The slot's uid {uid} belongs to {taken_by}: start the agent with another --first-uid")


def _refuse(reason: str) -> RunFailure:
    return RunFailure(reason, HoldCode.FailedToCreateProcess, errno.EPERM, Blame.OWNER_HERE)
