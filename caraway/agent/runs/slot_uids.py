"""Lending the reserved uids to runs, so that none passes to another user with what the last one left.

Each uid has a file under RECORDS, which all the agents of a host share. A run holds a lock on it, and it says
who had the uid last. The clean-up is done only when that changes, so one user's many jobs pay nothing.
"""

import fcntl
import itertools
import os
import pwd
import secrets
import time
from dataclasses import dataclass

from caraway.agent.accounts import Account
from caraway.agent.runs import leftovers
from caraway.agent.supervisor import processes

RECORDS = "/run/caraway-uids"
LONGEST_RECORD = 4096
LOCK_TRIES = 100


@dataclass
class Loan:
    """A run's hold on a reserved uid. `descriptor` has the lock on the uid's file."""

    uid: int
    descriptor: int
    holder: str  # as the file names the agent and the owner

    @property
    def account(self) -> Account:
        return Account(f"uid {self.uid}", None, (self.uid, self.uid, ()))

    def try_to_lock(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def is_recorded(self) -> bool:
        """Whether the uid's file names this holder."""
        return os.pread(self.descriptor, LONGEST_RECORD, 0) == self.holder.encode()

    def close(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)  # a child that is being started may share the descriptor
        os.close(self.descriptor)


class SlotUids:
    def __init__(self, first_uid: int) -> None:
        self.first_uid = first_uid  # no slot has it, so it can own what is taken from the others
        self.agent_id = secrets.token_hex(8)  # another agent's pool may have a user of the same name
        self.latest: dict[int, int] = {}  # the uid that each slot index last had

    def lend(self, slot_index: int, owner: str) -> Loan:
        """Lend the slot's uid or, while another agent's job has that, the next free one. It blocks."""
        holder = f"{self.agent_id} {owner}\n"
        usual = self.latest.get(slot_index, self.first_uid + slot_index)
        loan = self._borrow(usual, holder)
        others = itertools.count(self.first_uid + slot_index)
        while loan is None:
            uid = next(others)
            if not _is_an_account(uid):
                loan = self._borrow(uid, holder)
        self.latest[slot_index] = loan.uid
        return loan

    def reclaim(self, slot_index: int, uid: int, holder: str) -> Loan | None:
        """Take up an earlier agent's loan. None if the uid has been lent since, which needs the job gone."""
        loan = Loan(uid, _open_record(uid), holder)
        for _ in range(LOCK_TRIES):
            if loan.try_to_lock() or not loan.is_recorded():
                break
            time.sleep(0.01)  # another agent has the lock for as long as it takes to find the uid in use
        if loan.is_recorded():
            self.latest[slot_index] = uid
            return loan
        loan.close()
        return None

    def _borrow(self, uid: int, holder: str) -> Loan | None:
        loan = Loan(uid, _open_record(uid), holder)
        try:
            if self._take_over(loan):
                return loan
        except BaseException:
            loan.close()
            raise
        loan.close()
        return None

    def _take_over(self, loan: Loan) -> bool:
        """Lock the uid, and clear up after its last holder if that was another. False if it is in use."""
        if not loan.try_to_lock():
            return False
        if loan.is_recorded():
            return True
        if processes.any_runs_as(loan.uid):  # such as a job whose agent has just died
            return False
        os.ftruncate(loan.descriptor, 0)
        leftovers.clear(loan.uid, heir=self.first_uid)
        os.pwrite(loan.descriptor, loan.holder.encode(), 0)
        return True


def _is_an_account(uid: int) -> bool:
    try:
        pwd.getpwuid(uid)
    except KeyError:
        return False
    return True


def _open_record(uid: int) -> int:
    path = f"{RECORDS}/{uid}"
    flags = os.O_RDWR | os.O_CREAT
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        os.makedirs(RECORDS, 0o700, exist_ok=True)
        return os.open(path, flags, 0o600)
