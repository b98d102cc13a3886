"""The supervisor: the parent of every job on a machine. It kills them when their leases end.

It is a process of its own, small and with one thread, so that starting a job is cheap and nothing that stalls
the agent can keep a job alive past its lease. It outlives an agent that dies or restarts, and hands its runs
to the next. It imports only the standard library, and nothing late, since an upgrade may replace its files.
"""

import contextlib
import errno
import os
import resource
import signal
import socket
import subprocess
from typing import Any

from caraway.agent.supervisor import affinity, channel, processes, safeguards, visits
from caraway.agent.supervisor.agent_link import AgentLink
from caraway.agent.supervisor.cgroups import devices
from caraway.agent.supervisor.cgroups.claiming import NoCgroups, claim_tree
from caraway.agent.supervisor.cgroups.tree import CgroupTree
from caraway.agent.supervisor.children import Children
from caraway.agent.supervisor.leases import NEVER_RENEWED, Leases
from caraway.agent.supervisor.memory import MemoryGauge
from caraway.agent.supervisor.memory_guard import MemoryGuard
from caraway.agent.supervisor.process_tree import SAMPLE_SECONDS, Origin, ProcessTree, next_report
from caraway.agent.supervisor.processes import send_signal, with_descendants
from caraway.agent.supervisor.spawning import Credentials, Limits, MachineFault, set_limits, spawn
from caraway.clock import steady_time
from caraway.resources import Resources

KILL_AGAIN_SECONDS = 0.02
OPEN_FILES = 16384  # each run's tripwire takes two, and its cgroup up to twenty


class Supervisor:
    """A loop over the agent's socket and SIGCHLD. The agent's message ("NAME", ...) calls `on_NAME`."""

    def __init__(self, link: AgentLink, agent_number: int) -> None:
        self.link = link
        self.send = link.send
        self.records = link.records
        self.children = Children(agent_number, self.visit_ended)
        self.trees = self.children.trees
        self.leases = Leases()
        self.sample_at = 0.0
        self.alarm_clock = safeguards.AlarmClock()
        self.cgroups: CgroupTree | None = None
        try:
            self.cgroups = claim_tree(agent_number)
            self.cgroup_support = self.cgroups.describe()
        except NoCgroups as error:
            self.cgroup_support = {"error": str(error)}
        self.devices_error = devices.reason_unavailable(self.cgroups)
        self.memory = MemoryGuard(self.cgroups.jobs if self.cgroups else None, self.children.members)

    def serve(self) -> None:
        wakeups, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        self.greet()
        while self.link.socket or self.trees:
            ready = self.link.wait(wakeups, self.seconds_to_wait())
            if wakeups in ready:
                os.read(wakeups, 4096)
            self.children.reap()
            self.listen_to_agent(ready)
            self.enforce()
            self.link.flush()
        if self.cgroups:
            self.cgroups.close()
        self.link.close()

    def greet(self) -> None:
        """Tell an agent that has just come all that it needs to carry on."""
        self.link.replay()
        self.send("lease", self.leases.renewed_at, self.leases.seconds)
        facts: dict[str, Any] = {"version": channel.VERSION, "knows_all_starts": self.records.are_complete}
        facts |= {"dying": self.unrecorded(), "can_enter": True}
        self.send("ready", facts | {"devices_error": self.devices_error, "cgroups": self.cgroup_support})

    def unrecorded(self) -> list[int]:
        """The programs that no other agent could take over."""
        return [run for run in self.trees if run not in self.records.by_run]

    def listen_to_agent(self, ready: list[int]) -> None:
        try:
            orders = self.link.receive(ready)
        except ConnectionError:
            orders = []
            for run in self.unrecorded():
                self.on_stop(run, signal.SIGKILL, 0)
        for name, *values in orders:
            if handler := getattr(self, f"on_{name}", None):  # an agent of a later release may know more
                handler(*values)
        if self.link.accept(ready):
            self.greet()
        elif self.link.is_abandoned:
            self.leases = Leases()  # never renewed, so every run is killed

    def seconds_to_wait(self) -> float | None:
        """How long the loop may sleep. None: until it is woken."""
        if not self.trees:
            return None
        kill_at = min(tree.kill_at for tree in self.trees.values())
        due = min(self.next_lease_end(), self.sample_at, self.memory.review_at, kill_at)
        return max(due - steady_time(), KILL_AGAIN_SECONDS)

    def next_lease_end(self) -> float:
        return min(map(self.leases.end, self.trees), default=self.leases.end(None))

    def on_lease(self, renewed_at: float, seconds: float) -> None:
        self.leases.renew(renewed_at, seconds)
        self.alarm_clock.set(self.next_lease_end())
        if renewed_at != NEVER_RENEWED:  # the agent has joined, so the server knows of all earlier runs
            self.records.are_complete = True

    def on_keep(self, run: int, record: dict[str, Any], descriptor_count: int) -> None:
        self.records.keep(run, record, self.link.reader.take_descriptors(descriptor_count))

    def on_amend(self, run: int, changes: dict[str, Any]) -> None:
        if kept := self.records.by_run.get(run):
            kept.record.update(changes)

    def on_close_descriptors(self, run: int) -> None:
        if kept := self.records.by_run.get(run):
            kept.close_descriptors()

    def on_forget(self, runs: list[int]) -> None:
        for run in runs:
            self.records.forget(run)

    def on_memory(self, offered_mb: int, is_hard: bool) -> None:
        self.memory.configure(offered_mb, is_hard)

    def on_quit(self) -> None:
        self.link.stop_listening()

    def on_start(
        self,
        run: int,
        own_lease: float | None,
        command: list[str],
        environment: dict[str, str],
        account: Credentials | None,
        limits: Limits,
        given: dict[str, Any],
        closed_devices: list[int],
        has_namespace: bool,
    ) -> None:
        resources = Resources(**given)
        cgroup = None
        descriptors = self.link.reader.take_descriptors(5 if has_namespace else 4)
        if own_lease:
            self.leases.own[run] = own_lease
        try:
            if steady_time() >= self.leases.end(run):
                self.send("ended", run, None, None, True, {}, steady_time())
                return
            self.children.mark_next(run)
            cgroup = self.cgroups.take(resources) if self.cgroups else None
            if cgroup:
                devices.close(cgroup, frozenset(closed_devices))
            inside = self.cgroups.inside(cgroup) if self.cgroups and cgroup else contextlib.nullcontext()
            cores = affinity.choose_cores(resources, (tree.cores for tree in self.trees.values()))
            with affinity.pinned_to(cores), self.memory.scores.passing_on(resources.memory_mb << 10), inside:
                leader = spawn(command, environment, account, descriptors, limits)
        except MachineFault as error:
            self.send("machine_fault", run, error.reason, error.errno)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            self.send("failed", run, getattr(error, "errno", None) or errno.EINVAL)
        else:
            self.children.add(ProcessTree(run, leader, account, resources, cgroup))
            self.trees[run].cores = cores
            self.trees[run].origin = Origin(environment, limits, descriptors[4:])
            del descriptors[4:]
            self.memory.add(self.trees[run])
            self.alarm_clock.set(self.next_lease_end())
            self.send("started", run)
        finally:
            if run not in self.trees:
                self.leases.own.pop(run, None)
                if cgroup:
                    cgroup.remove()
            for descriptor in descriptors:
                os.close(descriptor)

    def on_enter(self, visit: int, run: int, fields: dict[str, Any], descriptor_count: int) -> None:
        order = visits.Order(**fields, descriptors=self.link.reader.take_descriptors(descriptor_count))
        tree = self.trees.get(run)
        try:
            if tree is None or tree.status is not None:
                self.visit_ended(visit, None)
                return
            self.children.mark_next(run)
            with (
                affinity.pinned_to(tree.cores),
                self.memory.scores.passing_on(tree.resources.memory_mb << 10),
            ):
                self.children.visits[visits.start(tree, order)] = visit
            self.send("started", visit)
        except OSError as error:
            self.send("failed", visit, error.errno)
        finally:
            for descriptor in order.descriptors:
                os.close(descriptor)

    def on_signal_visit(self, visit: int, number: int) -> None:
        for pid, each in self.children.visits.items():
            if each == visit:
                visits.signal_group(pid, number)

    def visit_ended(self, visit: int, status: int | None) -> None:
        self.send("ended", visit, status, None, status is None, {}, steady_time())

    def on_stop(self, run: int, soft_signal: int, grace_seconds: float) -> None:
        """Signal only the leader, as HTCondor does, so that a wrapper can wind down its children."""
        tree = self.trees.get(run)
        if tree is None:
            return
        tree.kill_at = min(tree.kill_at, steady_time() + grace_seconds)
        if tree.status is None and not tree.interrupted:
            tree.interrupted = True
            tree.soft_signal = soft_signal
            send_signal([tree.leader], soft_signal)
            self.on_resume(run)

    def on_suspend(self, run: int) -> None:
        tree = self.trees.get(run)
        if tree is None or tree.interrupted:
            return
        is_frozen = tree.freeze()
        suspended: set[int] = set()
        # Signal what the cgroup does not hold. A process may fork before it is stopped, so repeat
        while running := set(self.children.members(tree)) - suspended:
            if is_frozen and tree.cgroup:
                suspended.update(tree.cgroup.members())
                running -= suspended
            send_signal(running, signal.SIGSTOP)
            suspended |= running

    def on_resume(self, run: int) -> None:
        if tree := self.trees.get(run):
            tree.thaw()
            send_signal(self.children.members(tree), signal.SIGCONT)

    def enforce(self) -> None:
        """Kill what is due, report the runs that have no process left, and measure the rest."""
        now = steady_time()
        for tree in self.children.leaders.values():
            if now >= self.leases.end(tree.run):
                tree.interrupted = True
                tree.kill_at = now
        self.memory.review(now)
        ending = [each for each in self.trees.values() if each.status is not None or each.kill_at <= now]
        if not ending and now < self.sample_at:
            return
        children = self.children.by_run()
        for tree in ending:
            if tree not in children and tree.is_cgroup_empty():
                self.finish(tree, now)
            elif tree.kill_at <= now:
                tree.kill_cgroup()
                # A job that runs as the agent's account can leave its cgroup
                send_signal(with_descendants(children.get(tree, ())), signal.SIGKILL)
        # An orphan that has changed both its mark and its session belongs to no run, and is killed
        send_signal(with_descendants(children.get(None, ())), signal.SIGKILL)
        if now >= self.sample_at:
            self.sample_at = now + SAMPLE_SECONDS
            self.children.own_peak_kb = processes.own_peak_kb()
            self.sample(children, now)

    def finish(self, tree: ProcessTree, now: float) -> None:
        """Report a run that has no process left, and free what it had."""
        self.trees.pop(tree.run).tripwire.close()
        for namespace in tree.origin.namespace:
            os.close(namespace)
        self.leases.own.pop(tree.run, None)
        self.memory.remove(tree)
        if tree.out_of_memory:
            self.send("out_of_memory", tree.run)
        self.send("ended", tree.run, tree.status, tree.duration, tree.interrupted, tree.usage(), now)
        if self.cgroups and tree.cgroup:
            if tree.duration >= SAMPLE_SECONDS:  # it may have left much behind, and a new one costs it little
                tree.cgroup.is_reusable = False
            self.cgroups.give_back(tree.cgroup)

    def sample(self, children: dict[ProcessTree | None, list[int]], now: float) -> None:
        for tree in self.trees.values():
            pids = with_descendants(children.get(tree, ())) if tree.needs_sampling else []
            user, system, resident_kb = processes.measure(pids)
            if isinstance(tree.memory, MemoryGauge):
                tree.memory.sample(resident_kb, now)
            usage = tree.usage(user, system)
            if tree.allowance:
                tree.allowance.check(tree.user + tree.system, now)
            if now >= tree.report_at:
                tree.report_at = next_report(tree.began, now)
                self.send("usage", tree.run, usage)


def main(home: str, agent_number: int, link: int, listener: int | None = None) -> None:
    """`link` and `listener` are descriptors of sockets: to this agent, and for later ones."""
    processes.adopt_orphans()
    os.umask(0o022)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
    # Jobs inherit these. As in HTCondor, they get all the stack that the machine allows, and leave no core.
    _, most_stack = resource.getrlimit(resource.RLIMIT_STACK)
    _, most_core = resource.getrlimit(resource.RLIMIT_CORE)
    set_limits([(resource.RLIMIT_STACK, (most_stack, most_stack)), (resource.RLIMIT_CORE, (0, most_core))])
    # Unlike ignoring a signal, a handler is not passed on to jobs. No signal but SIGKILL ends this process.
    ignored = [number for number in signal.Signals if signal.getsignal(number) == signal.SIG_IGN]
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2, *ignored):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    listening = None if listener is None else socket.socket(fileno=listener)
    Supervisor(AgentLink(socket.socket(fileno=link), listening, home, agent_number), agent_number).serve()
