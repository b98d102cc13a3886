"""Starting a visit: a command that a job's owner runs inside a run that is under way.

It is one of the run's processes, so it is measured, suspended and killed with them. The child does all that
could block or fail, so a frozen cgroup or a dead file server never stalls the supervisor.
"""

import contextlib
import fcntl
import os
import resource
import signal
import termios
from typing import NamedTuple, NoReturn

from caraway.agent.supervisor import namespaces
from caraway.agent.supervisor.process_tree import ProcessTree
from caraway.agent.supervisor.spawning import set_limits

CANNOT_ENTER = 255  # the exit code, as with ssh
_LIMITS = ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "STACK")


class Order(NamedTuple):
    """Its descriptors are three streams, then namespaces: root joins the first few, the account the rest."""

    command: list[str]
    directory: str
    variables: dict[str, str]
    roots_namespace_count: int
    inner_pid: int  # of a process in the run's container, or 0
    descriptors: list[int]


def start(tree: ProcessTree, order: Order) -> int:
    """Returns the child's pid. If it fails, it says why on its standard error."""
    signals = signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())
    try:
        return os.fork() or _become(tree, order)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, signals)


def _become(tree: ProcessTree, order: Order) -> NoReturn:
    step = "set up its streams"
    try:
        _detach(tree, order.descriptors)
        step = "join its cgroup"
        if tree.cgroup:
            reopened = type(tree.cgroup)(tree.cgroup.paths)
            reopened.join(with_devices=bool(tree.cgroup.closed_devices))
        step = "join its namespaces"
        _join(tree, order)
        step = f"enter '{order.directory}'"
        os.chdir(order.directory)
        step = f"execute '{order.command[0]}'"
        environment = tree.origin.environment | order.variables
        if os.isatty(0) and "LC_ALL" not in environment:
            environment.setdefault("LANG", "C.UTF-8")  # or nothing but ASCII could be typed
        os.execve(order.command[0], order.command, environment)
    except BaseException as error:
        cause = getattr(error, "strerror", None) or error
        os.write(2, os.fsencode(f"Cannot get into the job: failed to {step}: {cause}\n"))
    finally:
        os._exit(CANNOT_ENTER)


def _detach(tree: ProcessTree, descriptors: list[int]) -> None:
    """Take the visit's streams and a session of its own, and let go of all that is the supervisor's."""
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in signal.Signals:
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for target, stream in enumerate(descriptors[:3]):
        os.dup2(stream, target)
    if os.isatty(0):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    first = 3
    for kept in sorted([*descriptors[3:], *tree.origin.namespace]):
        os.closerange(first, kept)
        first = kept + 1
    os.closerange(first, resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def _join(tree: ProcessTree, order: Order) -> None:
    of_container = order.descriptors[3:]
    set_limits(tree.origin.limits)
    if of_container:
        namespaces.forgo_privileges()  # the mounts are the job's, so no setuid program may believe them
    for namespace in (*tree.origin.namespace, *of_container[: order.roots_namespace_count]):
        namespaces.join(namespace)
    if tree.account:
        uid, gid, groups = tree.account
        os.setgroups(groups)
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)
    if order.inner_pid:
        _copy_limits(order.inner_pid)
    for namespace in of_container[order.roots_namespace_count :]:
        namespaces.join(namespace)


def _copy_limits(pid: int) -> None:
    """USER_JOB_WRAPPER may have set them, and cannot run in a container. Call it as the account."""
    for kind in (getattr(resource, f"RLIMIT_{name}") for name in _LIMITS):
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(kind, resource.prlimit(pid, kind))
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, pid))


def signal_group(pid: int, number: int) -> None:
    with contextlib.suppress(PermissionError):
        try:
            os.killpg(pid, number)
        except ProcessLookupError:  # it has only just been forked
            os.kill(pid, number)
