"""Keeps each run's memory from the others. Sizes are in KiB.

Memory that no run was given is spare, and any run may borrow it. The kernel limits each run to its own and
the spare, so one run alone can never reach another's. Runs that borrow at once, or whose loan has since been
given out, are found by sampling. Should the machine fill between samples, a limit on all runs together
saves the agent, and OOM scores turn the kernel on the borrowers.
"""

import contextlib
import time
from collections.abc import Callable, Iterable

from caraway.agent.supervisor import host_memory
from caraway.agent.supervisor.cgroup_gauge import CgroupGauge
from caraway.agent.supervisor.cgroups.cgroup import Cgroup
from caraway.agent.supervisor.cgroups.memory import MOST_GROWTH_KB, memory_controller
from caraway.agent.supervisor.process_tree import ProcessTree
from caraway.clock import steady_time

REVIEW_SECONDS = 0.1
REST = 50  # seconds between reviews, for each second that one takes
LONGEST_REST_SECONDS = 2.0


def _given_kb(tree: ProcessTree) -> int:
    return tree.resources.memory_mb << 10


def _borrowed_kb(tree: ProcessTree) -> int:
    """What was given nothing, such as a DAG's script, is outside the accounts."""
    return max(tree.memory.used_kb - _given_kb(tree), 0) if _given_kb(tree) else 0


class MemoryGuard:
    def __init__(self, jobs: Cgroup | None, members: Callable[[ProcessTree], Iterable[int]]) -> None:
        """`jobs` is the parent of the runs' cgroups."""
        self.members = members
        self.total_kb = host_memory.total_kb()
        reserve_kb = host_memory.reserve_kb(self.total_kb)
        self.ceiling_kb = self.total_kb - reserve_kb
        self.margin_kb = reserve_kb // 2  # borrowers are stopped this long before the kernel would act
        self.offered_kb = self.ceiling_kb
        self.is_hard = False
        self.scores = host_memory.OomScores(self.ceiling_kb)
        self.trees: set[ProcessTree] = set()
        self.borrowers: set[ProcessTree] = set()
        self.given_kb = 0
        self.review_at = 0.0
        if controller := memory_controller(jobs):
            with contextlib.suppress(OSError):
                controller.set_limit(self.ceiling_kb)
                controller.forbid_swap()

    def configure(self, offered_mb: int, is_hard: bool) -> None:
        """A machine that offers more than it has is believed, for as long as memory is really free."""
        offered_kb = offered_mb << 10 or self.ceiling_kb
        self.offered_kb = offered_kb if offered_kb > self.total_kb else min(offered_kb, self.ceiling_kb)
        self.is_hard = is_hard

    @property
    def spare_kb(self) -> int:
        return max(self.offered_kb - self.given_kb, 0)

    def _may_borrow(self, tree: ProcessTree) -> bool:
        """A set-up program, whose id is negative, always may: the job's request was not made for it."""
        return not self.is_hard or tree.run < 0

    def _limit_kb(self, tree: ProcessTree) -> int:
        return _given_kb(tree) + (self.spare_kb if self._may_borrow(tree) else 0)

    def add(self, tree: ProcessTree) -> None:
        """Call it once the supervisor has left the run's cgroup, or the limit could kill the supervisor."""
        if not self.trees:
            self.review_at = tree.began + REVIEW_SECONDS
        self.trees.add(tree)
        self.given_kb += _given_kb(tree)
        if (
            not self._may_borrow(tree) or self._limit_kb(tree) < MOST_GROWTH_KB
        ):  # else its first review will do
            self._set_limit(tree)
        if sum(map(_borrowed_kb, self.borrowers)) > self.spare_kb:
            self.review_at = 0

    def remove(self, tree: ProcessTree) -> None:
        """Call it once the run has no process left, before it is reported."""
        if isinstance(tree.memory, CgroupGauge):
            was_killed = tree.memory.was_oom_killed()
            tree.memory.finish()
            if was_killed:
                self._stop(tree)
        self.trees.remove(tree)
        self.borrowers.discard(tree)
        self.given_kb -= _given_kb(tree)

    def review(self, now: float) -> None:
        """If that is due, measure the runs, mark for killing those that must go, and limit the rest."""
        if now < self.review_at or not self.trees:
            return
        began = time.thread_time()
        for tree in self.trees:
            self._measure(tree, now)
        self._take_back_loans()
        rest = min(REST * (time.thread_time() - began), LONGEST_REST_SECONDS)
        self.review_at = now + max(REVIEW_SECONDS, rest)
        for tree in self.trees:
            if not tree.out_of_memory:
                self._set_limit(tree)

    def _measure(self, tree: ProcessTree, now: float) -> None:
        if isinstance(tree.memory, CgroupGauge):
            tree.memory.read(now)
            # After a kill, the rest of it would go on with a part missing
            if tree.memory.is_thrashing or tree.memory.was_oom_killed():
                self._stop(tree)
        is_borrowing = _borrowed_kb(tree) > 0
        if is_borrowing and not self._may_borrow(tree) and tree.status is None:
            self._stop(tree)
        if is_borrowing != (tree in self.borrowers):
            self.borrowers ^= {tree}
            # Or a run of many small processes, or of files in a tmpfs, would look small to the kernel
            score = host_memory.FIRST_TO_GO if is_borrowing else self.scores.score_for(_given_kb(tree))
            self.scores.set(self.members(tree), score)

    def _take_back_loans(self) -> None:
        """Stop the largest borrowers, until the rest fit in what is spare and the machine has room."""
        borrowers = [tree for tree in self.borrowers if not tree.out_of_memory and tree.status is None]
        if not borrowers:
            return
        used_kb = sum(tree.memory.used_kb for tree in self.trees)
        room_kb = min(host_memory.available_kb(), self.ceiling_kb - used_kb) - self.margin_kb
        room_kb += sum(tree.memory.used_kb for tree in self.trees if tree.out_of_memory)  # about to be free
        borrowed_kb = sum(map(_borrowed_kb, borrowers))
        for tree in sorted(borrowers, key=_borrowed_kb, reverse=True):
            if borrowed_kb <= self.spare_kb and room_kb >= 0:
                break
            self._stop(tree)
            borrowed_kb -= _borrowed_kb(tree)
            room_kb += tree.memory.used_kb

    def _set_limit(self, tree: ProcessTree) -> None:
        if isinstance(tree.memory, CgroupGauge) and _given_kb(tree):
            tree.memory.limit_to(self._limit_kb(tree))

    def _stop(self, tree: ProcessTree) -> None:
        """There is no grace time, since the memory is needed now."""
        if tree.out_of_memory or not _given_kb(tree):
            return
        tree.out_of_memory = True
        tree.interrupted = True
        tree.kill_at = min(tree.kill_at, steady_time())
