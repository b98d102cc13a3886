"""The supervisor: the parent of every job on a machine. It kills them when the agent dies or the lease runs out.

It is a process of its own, small and with one thread, so that starting a job is cheap and nothing that stalls
the agent can keep a job alive past its lease. It imports only the standard library.
"""

import contextlib
import errno
import os
import resource
import select
import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence

from caraway.agent.supervisor import channel, processes, safeguards
from caraway.agent.supervisor.leases import Leases
from caraway.agent.supervisor.memory import MemoryGauge
from caraway.agent.supervisor.processes import send_signal, with_descendants
from caraway.clock import steady_time

SAMPLE_SECONDS = 1.0
LONGEST_SILENCE = 60.0  # between reports of a long run's usage
STRAGGLER_SECONDS = 2.0  # grace for what outlives the first process of a stopped run
KILL_AGAIN_SECONDS = 0.02
OWN_GROWTH_KB = 2048
OPEN_FILES = 8192  # each run's tripwire takes two
NEVER = float("inf")

Credentials = tuple[int, int, Sequence[int]]
Limits = Sequence[tuple[int, tuple[int, int]]]  # each as the arguments of setrlimit


def next_report(began: float, now: float) -> float:
    """Rarer as a run ages, and on ticks that all runs share, so that a machine's reports go together."""
    pause = LONGEST_SILENCE
    while pause > max((now - began) / 4, 2.5):
        pause /= 2
    return (now // pause + 1) * pause


class Family:
    """The processes of one run."""

    def __init__(self, run: int, leader: int, account: Credentials | None) -> None:
        self.run, self.leader = run, leader
        self.began = steady_time()
        self.tripwire = safeguards.Tripwire(leader)
        self.status: int | None = None  # the leader's exit code, or its signal negated
        self.duration = 0.0
        self.soft_signal: int | None = None
        self.kill_at = NEVER
        self.interrupted = False
        self.tell_at = self.began + SAMPLE_SECONDS
        self.reaped_user = self.reaped_system = self.user = self.system = 0.0
        self.memory = MemoryGauge(lambda: acting_as(account))

    def usage(self, user: float = 0, system: float = 0) -> tuple[float, float, int]:
        """The totals, given what its living processes show."""
        self.user = max(self.user, self.reaped_user + user)
        self.system = max(self.system, self.reaped_system + system)
        return self.user, self.system, self.memory.peak_kb


class Supervisor:
    def __init__(self, link: socket.socket, agent_number: int) -> None:
        self.link, self.reader = link, channel.Reader(link)
        self.outbox = bytearray()
        self.pid = os.getpid()
        self.first_mark = agent_number << processes.SERIAL_BITS
        self.families: dict[int, Family] = {}  # by run
        self.leaders: dict[int, Family] = {}  # by pid, until reaped
        self.leases = Leases()
        self.sample_at = 0.0
        self.alarm_clock = safeguards.AlarmClock()
        self.agent_alive = True
        self.own_peak_kb = processes.own_peak_kb()

    def serve(self) -> None:
        wakeups, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        while self.agent_alive or self.families:
            sources = [wakeups, self.link.fileno()] if self.agent_alive else [wakeups]
            ready, _, _ = select.select(sources, [self.link] if self.outbox else [], [], self.patience())
            if wakeups in ready:
                os.read(wakeups, 4096)
            self.reap()
            try:
                if self.link.fileno() in ready:
                    for name, *values in self.reader.read():
                        getattr(self, f"on_{name}")(*values)
                self.enforce()
                with contextlib.suppress(BlockingIOError):
                    if self.outbox:
                        del self.outbox[: self.link.send(self.outbox, socket.MSG_DONTWAIT)]
            except ConnectionError:
                self.agent_alive, self.leases = False, Leases()
                self.outbox.clear()

    def patience(self) -> float | None:
        if not self.families:
            return None
        kill_at = min(family.kill_at for family in self.families.values())
        due = min(self.next_lease_end(), self.sample_at, kill_at)
        return max(due - steady_time(), KILL_AGAIN_SECONDS)

    def tell(self, *message: object) -> None:
        if self.agent_alive:
            self.outbox += channel.frame(*message)

    def next_lease_end(self) -> float:
        return min(map(self.leases.end, self.families), default=self.leases.end(None))

    def on_lease(self, renewed_at: float, seconds: float) -> None:
        self.leases.renew(renewed_at, seconds)
        self.alarm_clock.set(self.next_lease_end())

    def on_start(
        self,
        run: int,
        own_lease: float | None,
        command: list[str],
        environment: dict[str, str],
        account: Credentials | None,
        limits: Limits,
    ) -> None:
        descriptors = [self.reader.descriptors.popleft() for _ in range(4)]
        if own_lease:
            self.leases.own[run] = own_lease
        try:
            if steady_time() >= self.leases.end(run):
                self.tell("ended", run, None, None, True, (0, 0, 0), steady_time())
                return
            processes.set_own_mark(self.first_mark + run % 2**processes.SERIAL_BITS)
            leader = spawn(command, environment, account, descriptors, limits)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            self.tell("failed", run, getattr(error, "errno", None) or errno.EINVAL)
        else:
            self.families[run] = self.leaders[leader] = Family(run, leader, account)
            self.alarm_clock.set(self.next_lease_end())
            self.tell("started", run)
        finally:
            if run not in self.families:
                self.leases.own.pop(run, None)
            for descriptor in descriptors:
                os.close(descriptor)

    def on_stop(self, run: int, soft_signal: int, grace_seconds: float) -> None:
        """As in HTCondor, the first process gets the signal, so that a wrapper can wind down its children."""
        if not (family := self.families.get(run)):
            return
        family.kill_at = min(family.kill_at, steady_time() + grace_seconds)
        if family.status is None and not family.interrupted:
            family.interrupted, family.soft_signal = True, soft_signal
            send_signal([family.leader], soft_signal)
            self.on_resume(run)

    def on_suspend(self, run: int) -> None:
        family = self.families.get(run)
        frozen: set[int] = set()
        # One may have forked while we looked.
        while family and not family.interrupted and (moving := set(self.members(family)) - frozen):
            send_signal(moving, signal.SIGSTOP)
            frozen |= moving

    def on_resume(self, run: int) -> None:
        if family := self.families.get(run):
            send_signal(self.members(family), signal.SIGCONT)

    def family_of(self, child: int) -> Family | None:
        if family := self.leaders.get(child):
            return family
        serial = processes.mark_of(child) - self.first_mark
        families = self.families.values()
        if family := next((each for each in families if each.run % 2**processes.SERIAL_BITS == serial), None):
            return family
        session = processes.session_of(child)
        return next((each for each in families if each.leader == session), None)

    def children(self) -> dict[Family | None, list[int]]:
        """Orphans come to us, so every process of a run is one of these or descends from one."""
        grouped: dict[Family | None, list[int]] = {}
        for child in processes.children_of_thread(self.pid, self.pid):
            grouped.setdefault(self.family_of(child), []).append(child)
        return grouped

    def members(self, family: Family) -> list[int]:
        return with_descendants(self.children().get(family, ()))

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            # Look before reaping: a zombie still bears its mark.
            while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                family = self.family_of(dead.si_pid)
                _, status, used = os.wait4(dead.si_pid, 0)
                if family:
                    family.reaped_user += used.ru_utime
                    family.reaped_system += used.ru_stime
                    # Linux counts the memory of the supervisor that a child was until its exec.
                    if used.ru_maxrss > self.own_peak_kb + OWN_GROWTH_KB:
                        family.memory.note(used.ru_maxrss)  # of its largest process, and not a sum
                    if self.leaders.pop(dead.si_pid, None):
                        self.leader_ended(family, os.waitstatus_to_exitcode(status))

    def leader_ended(self, family: Family, status: int) -> None:
        now = steady_time()
        family.status, family.duration = status, now - family.began
        if family.soft_signal is None:
            family.kill_at = now
        else:
            family.kill_at = min(family.kill_at, now + STRAGGLER_SECONDS)
            send_signal(self.members(family), family.soft_signal)

    def enforce(self) -> None:
        """Kill what is due, report the runs that have no process left, and measure the rest."""
        now = steady_time()
        for family in self.leaders.values():
            if now >= self.leases.end(family.run):
                family.interrupted, family.kill_at = True, now
        ending = [each for each in self.families.values() if each.status is not None or each.kill_at <= now]
        if not ending and now < self.sample_at:
            return
        children = self.children()
        for family in ending:
            if family not in children:
                self.families.pop(family.run).tripwire.close()
                self.leases.own.pop(family.run, None)
                self.tell(
                    "ended",
                    family.run,
                    family.status,
                    family.duration,
                    family.interrupted,
                    family.usage(),
                    now,
                )
            elif family.kill_at <= now:
                send_signal(with_descendants(children[family]), signal.SIGKILL)
        # An orphan that has shed both its mark and its session is nobody's, and may not stay.
        send_signal(with_descendants(children.get(None, ())), signal.SIGKILL)
        if now >= self.sample_at:
            self.sample_at, self.own_peak_kb = now + SAMPLE_SECONDS, processes.own_peak_kb()
            self.sample(children, now)

    def sample(self, children: dict[Family | None, list[int]], now: float) -> None:
        for family in self.families.values():
            user, system, resident_kb = processes.measure(with_descendants(children.get(family, ())))
            family.memory.sample(resident_kb, now)
            usage = family.usage(user, system)
            if now >= family.tell_at:
                family.tell_at = next_report(family.began, now)
                self.tell("usage", family.run, usage)


def spawn(
    command: list[str],
    environment: dict[str, str],
    account: Credentials | None,
    descriptors: list[int],
    limits: Limits = (),
) -> int:
    folder, stdin, stdout, stderr = descriptors
    uid, gid, groups = account or (None, None, None)
    try:
        with acting_as(account):  # Popen would change folder while still root, whom a file server may refuse
            os.fchdir(folder)
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            user=uid,
            group=gid,
            extra_groups=groups,
            preexec_fn=(lambda: set_limits(limits)) if limits else None,  # with none, Popen can use vfork
        )
    finally:
        os.chdir("/")
    process.returncode = 0  # or subprocess would reap it, and take its usage
    return process.pid


def set_limits(limits: Limits) -> None:
    for kind, values in limits:
        resource.setrlimit(kind, values)


@contextlib.contextmanager
def acting_as(account: Credentials | None) -> Iterator[None]:
    if account is None:
        yield
        return
    uid, gid, groups = account
    own_gid, own_groups = os.getegid(), os.getgroups()
    try:
        os.setgroups(groups)
        os.setegid(gid)
        os.seteuid(uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups)


def main(descriptor: int, agent_number: int) -> None:
    processes.adopt_orphans()
    os.umask(0o022)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
    # Jobs inherit these. As in HTCondor, they get all the stack that the machine allows, and leave no core.
    _, most_stack = resource.getrlimit(resource.RLIMIT_STACK)
    _, most_core = resource.getrlimit(resource.RLIMIT_CORE)
    set_limits([(resource.RLIMIT_STACK, (most_stack, most_stack)), (resource.RLIMIT_CORE, (0, most_core))])
    # Unlike ignoring a signal, a handler is not passed on to jobs. Only the agent's end ends the supervisor.
    ignored = [number for number in signal.Signals if signal.getsignal(number) == signal.SIG_IGN]
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, *ignored):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    Supervisor(socket.socket(fileno=descriptor), agent_number).serve()
