"""Leading a second command into a container that is running, whichever runtime made it.

The job's account owns the container's user namespace, so the command needs no privilege to join the rest.
Call these while acting as that account.
"""

import contextlib
import fcntl
import os

from caraway.agent.containers import shim
from caraway.agent.containers.enclosing import View
from caraway.agent.runs.live_run import Run
from caraway.agent.scratch import CONTAINER_STATE
from caraway.agent.terminals.visit import Visit

KINDS = ("mnt", "net", "ipc", "uts", "cgroup")  # neither runtime is asked for a pid namespace
# From ioctl_ns(2)
_NO_ARGUMENT = 0x20000000 if os.uname().machine.startswith("ppc") else 0
_NS_GET_USERNS = _NO_ARGUMENT | 0xB701  # of a user namespace: its parent


def inner_process(run: Run, pids: list[int]) -> int | None:
    """The first of the run's processes that is in its container, once the job's program has been started."""
    state = f"{run.folder}/{CONTAINER_STATE}"
    if os.path.exists(f"{state}/start.sh") and not os.path.exists(f"{state}/outcome"):
        return None
    return next((pid for pid in pids if _is_inside(pid)), None)


def _is_inside(pid: int) -> bool:
    """Even an agent that is itself in such a container has another folder of tools."""
    try:
        tools = os.lstat(f"/proc/{pid}/root{shim.TOOLS}")
    except OSError:
        return False
    return not (os.path.exists(shim.TOOLS) and os.path.samestat(tools, os.lstat(shim.TOOLS)))


def lead_into(visit: Visit, run: Run, pid: int, shells: list[str], arguments: list[str]) -> None:
    assert run.spec.container
    view = View(run, run.spec.container)
    visit.directory = view.path(view.directory)
    script = shim.visit_script(view.path(f"{run.folder}/{CONTAINER_STATE}"), visit.variables, shells)
    visit.command = [*shim.tool("sh"), "-c", script, "sh", *arguments]
    visit.inner_pid = pid
    _open_namespaces(visit, pid)


def _open_namespaces(visit: Visit, pid: int) -> None:
    """Joining the outermost user namespace gives the right to join all that was made within it."""
    with contextlib.ExitStack() as stack:

        def closing(descriptor: int) -> int:
            stack.callback(os.close, descriptor)
            return descriptor

        def owner_of(namespace: int) -> int:
            return closing(fcntl.ioctl(namespace, _NS_GET_USERNS))

        users = []  # innermost first
        user = closing(os.open(f"/proc/{pid}/ns/user", os.O_RDONLY))
        while not _is_ours(user, "user"):
            users.append(user)
            user = owner_of(user)
        visit.namespaces += map(os.dup, users[-1:])
        for kind in KINDS:
            namespace = closing(os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY))
            if not _is_ours(namespace, kind):
                is_roots = _is_ours(owner_of(namespace), "user")  # as with a setuid Apptainer
                (visit.roots_namespaces if is_roots else visit.namespaces).append(os.dup(namespace))
        if len(users) > 1:
            visit.namespaces.append(os.dup(users[0]))


def _is_ours(namespace: int, kind: str) -> bool:
    return os.path.samestat(os.fstat(namespace), os.stat(f"/proc/thread-self/ns/{kind}"))
