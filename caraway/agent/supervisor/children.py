"""The supervisor's children: which run each belongs to, and reaping them."""

import contextlib
import os
import signal
from collections.abc import Callable

from caraway.agent.supervisor import processes
from caraway.agent.supervisor.process_tree import ProcessTree
from caraway.agent.supervisor.processes import send_signal, with_descendants
from caraway.clock import steady_time

STRAGGLER_SECONDS = 2.0  # grace for what outlives the first process of a stopped run
MOST_REAPED = 256  # in one pass, or a job that forks without pause could keep its own kill from being read
OWN_GROWTH_KB = 2048


class Children:
    def __init__(self, agent_number: int, on_visit_end: Callable[[int, int | None], None]) -> None:
        self.pid = os.getpid()
        self.first_mark = agent_number << processes.SERIAL_BITS
        self.trees: dict[int, ProcessTree] = {}  # by run
        self.leaders: dict[int, ProcessTree] = {}  # by pid, until reaped
        self.visits: dict[int, int] = {}  # their ids by pid, until reaped
        self._on_visit_end = on_visit_end
        self._listing = os.open(f"/proc/self/task/{self.pid}/children", os.O_RDONLY)
        self.own_peak_kb = processes.own_peak_kb()

    def mark_next(self, run: int) -> None:
        """Have the next child, and all that descend from it, bear the run's mark."""
        processes.set_own_mark(self.first_mark + run % 2**processes.SERIAL_BITS)

    def add(self, tree: ProcessTree) -> None:
        self.trees[tree.run] = self.leaders[tree.leader] = tree

    def tree_of(self, child: int) -> ProcessTree | None:
        """The run that a child belongs to: as its leader, by its mark, its cgroup or its session."""
        if tree := self.leaders.get(child):
            return tree
        serial = processes.mark_of(child) - self.first_mark
        trees = self.trees.values()
        for tree in trees:
            if tree.run % 2**processes.SERIAL_BITS == serial:
                return tree
        for tree in trees:
            if tree.cgroup and child in tree.cgroup.members():
                return tree
        session = processes.session_of(child)
        return next((each for each in trees if each.leader == session), None)

    def by_run(self) -> dict[ProcessTree | None, list[int]]:
        """The supervisor's children, by run. It adopts orphans, so all of a run descends from these."""
        grouped: dict[ProcessTree | None, list[int]] = {}
        listed = b""
        while page := os.pread(self._listing, 1 << 16, len(listed)):
            listed += page
        for child in map(int, listed.split()):
            grouped.setdefault(self.tree_of(child), []).append(child)
        return grouped

    def members(self, tree: ProcessTree) -> list[int]:
        return with_descendants(self.by_run().get(tree, ()))

    def reap(self) -> None:
        """Collect the children that have exited, and add their usage to their runs'."""
        with contextlib.suppress(ChildProcessError):
            for _ in range(MOST_REAPED):
                # WNOWAIT leaves the zombie, whose mark still tells its run
                dead = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                if not dead:
                    return
                tree = self.tree_of(dead.si_pid)
                _, status, used = os.wait4(dead.si_pid, 0)
                if tree:
                    tree.reaped_user += used.ru_utime
                    tree.reaped_system += used.ru_stime
                    # Until its exec, a child counts the supervisor's memory as its own
                    if used.ru_maxrss > self.own_peak_kb + OWN_GROWTH_KB:
                        tree.memory.note(used.ru_maxrss)  # of its largest process, and not a sum
                    if self.leaders.pop(dead.si_pid, None):
                        self.leader_ended(tree, os.waitstatus_to_exitcode(status))
                if visit := self.visits.pop(dead.si_pid, None):
                    self.visit_ended(visit, tree, os.waitstatus_to_exitcode(status))
            signal.raise_signal(signal.SIGCHLD)  # so that the next pass comes at once

    def visit_ended(self, visit: int, tree: ProcessTree | None, status: int) -> None:
        """One that went down with its run has no status of its own."""
        is_run_ending = tree is None or tree.status is not None or tree.kill_at <= steady_time()
        self._on_visit_end(visit, None if status and is_run_ending else status)

    def leader_ended(self, tree: ProcessTree, status: int) -> None:
        """Kill the rest of the run: at once, or after a short grace if it was being stopped."""
        now = steady_time()
        tree.status = status
        tree.duration = now - tree.began
        if tree.soft_signal is None:
            tree.kill_at = now
        else:
            tree.kill_at = min(tree.kill_at, now + STRAGGLER_SECONDS)
            members = self.members(tree)
            send_signal(self.visits.keys() & members, signal.SIGHUP)  # a shell ignores most others
            send_signal(members, tree.soft_signal)
