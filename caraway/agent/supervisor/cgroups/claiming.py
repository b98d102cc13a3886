"""Making an agent's tree of cgroups, and removing those of dead agents.

What a host allows is found out by trying. A supervisor holds a lock on each folder of its tree, so one that
can be locked has no supervisor.
"""

import contextlib
import errno
import fcntl
import os
import signal
import time
from collections.abc import Callable

from caraway.agent.supervisor.cgroups import v1, v2
from caraway.agent.supervisor.cgroups.cgroup import (
    ONLY_ENTERABLE,
    Cgroup,
    members_of,
    own_members_of,
    remove_folder,
    subtree,
)
from caraway.agent.supervisor.cgroups.discovery import UNIFIED, own_folders
from caraway.agent.supervisor.cgroups.tree import CgroupTree
from caraway.agent.supervisor.processes import send_signal
from caraway.agent.supervisor.spawning import MachineFault
from caraway.resources import Resources

SWITCH = "CARAWAY_CGROUPS"
TREE_PREFIX = "caraway-jobs-"
AGENT_LEAF = "caraway-agent"
TRIES = 100
PAUSE_SECONDS = 0.02


class NoCgroups(Exception):
    """Says why runs cannot have cgroups here."""


def claim_tree(agent_number: int) -> CgroupTree:
    """Make the agent's tree, on the version that has the host's controllers. Raises NoCgroups."""
    if os.environ.get(SWITCH) == "0":
        raise NoCgroups(f"The agent was started with {SWITCH}=0")
    folders = own_folders()
    claims: list[Callable[[dict[str, str], str], CgroupTree]] = []
    if any(controller in folders for controller in v1.CONTROLLERS):
        claims.append(_claim_v1)
    if UNIFIED in folders:
        # Some hosts mount a stray controller of v1 beside v2
        claims.insert(len(claims) if "memory" in folders else 0, _claim_v2)
    errors = []
    for claim in claims:
        try:
            return claim(folders, f"{TREE_PREFIX}{agent_number}")
        except OSError as error:
            errors.append(error)
    raise NoCgroups(_explain(errors[0]) if errors else "No cgroup file system is mounted")


def _explain(error: OSError) -> str:
    if isinstance(error, MachineFault):
        return error.reason
    place = os.path.dirname(error.filename) if error.filename else "its cgroup"
    if error.errno == errno.EROFS:
        return f"The agent finds {place} read-only, as it is in a container that is not privileged"
    if error.errno in (errno.EACCES, errno.EPERM) and os.geteuid() != 0:
        return f"The agent is not root, and {place} is not delegated to its account"
    return f"The agent cannot make a cgroup in {place}: {error.strerror}"


def _claim_v1(folders: dict[str, str], name: str) -> CgroupTree:
    """Use each hierarchy that can be written to."""
    mounted = {controller: folders[controller] for controller in v1.CONTROLLERS if controller in folders}
    usable = {controller: path for controller, path in mounted.items() if os.access(f"{path}/tasks", os.W_OK)}
    home = v1.CgroupV1(usable or mounted)  # with none, the attempt gives the reason
    tree = _make_tree(home, home.child(name))
    if tree.jobs.has("memory"):
        with contextlib.suppress(OSError):  # before Linux 5.11, a limit may not cover children by default
            tree.jobs.write("memory.use_hierarchy", 1)
    return _tested(tree)


def _claim_v2(folders: dict[str, str], name: str) -> CgroupTree:
    """Only a cgroup with no process can give its children controllers, so its processes move to a leaf."""
    own = folders[UNIFIED]
    top = _top(own)
    with open(f"{top}/cgroup.controllers") as file:
        controllers = [controller for controller in file.read().split() if controller in v2.CONTROLLERS]
    is_root = not os.path.exists(f"{top}/cgroup.type")  # which is exempt from that rule
    if controllers and not is_root:
        own = _move_to_leaf(top)
    _enable(top, controllers)
    names = (*controllers, *v2.BUILT_IN)
    home = v2.CgroupV2(dict.fromkeys(names, own))
    tree = _make_tree(home, v2.CgroupV2(dict.fromkeys(names, f"{top}/{name}")))
    try:
        _enable(tree.jobs.folders[0], controllers)
    except OSError:
        tree.close()
        raise
    return _tested(tree)


def _top(own: str) -> str:
    """The cgroup that the agent was started in, from which it may have been moved to the leaf."""
    return own.removesuffix(f"/{AGENT_LEAF}")


def _move_to_leaf(top: str) -> str:
    leaf = f"{top}/{AGENT_LEAF}"
    with contextlib.suppress(FileExistsError):
        os.mkdir(leaf)
    for _ in range(TRIES):  # they may fork meanwhile
        pids = own_members_of(top)
        if not pids:
            break
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                _write(f"{leaf}/cgroup.procs", str(pid))
    return leaf


def _enable(folder: str, controllers: list[str]) -> None:
    if controllers:
        _write(f"{folder}/cgroup.subtree_control", " ".join(f"+{name}" for name in controllers))


def _write(path: str, text: str) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, text.encode())
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)


def _make_tree(home: Cgroup, jobs: Cgroup) -> CgroupTree:
    tree = CgroupTree(home, jobs, [])
    try:
        for folder in jobs.folders:
            tree.locks.append(_make_and_lock(folder))
    except OSError:
        tree.close()
        raise
    return tree


def _make_and_lock(folder: str) -> int:
    """Until it is locked, another agent may take the folder for a dead one's, and remove it."""
    for _ in range(TRIES):
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, ONLY_ENTERABLE)
        with contextlib.suppress(FileNotFoundError, BlockingIOError):
            return _lock(folder)
        time.sleep(PAUSE_SECONDS)
    raise OSError(errno.EBUSY, "another process holds the agent's cgroup", folder)


def _lock(folder: str) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.stat("cgroup.procs", dir_fd=descriptor)  # fails if it was removed before the lock was had
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _tested(tree: CgroupTree) -> CgroupTree:
    """Do all that the start of a run does. The cgroup is kept for the first."""
    try:
        tree.limit_all_runs()
        cgroup = tree.take(Resources())
        tree.give_back(cgroup)
        with tree.inside(cgroup):
            pass
    except OSError:
        tree.close()
        raise
    return tree


def remove_stale_trees() -> None:
    """Remove the trees beside this agent's that have no supervisor, and kill what is left in them."""
    folders = own_folders()
    # The freezer comes first, since a frozen process of v1 does not die
    wanted = dict.fromkeys(("freezer", *v1.CONTROLLERS, UNIFIED))
    for parent in dict.fromkeys(_top(folders[name]) for name in wanted if name in folders):
        with contextlib.suppress(OSError):
            for name in os.listdir(parent):
                if name.startswith(TREE_PREFIX) and name.removeprefix(TREE_PREFIX).isdigit():
                    _remove_if_stale(f"{parent}/{name}")


def _remove_if_stale(folder: str) -> None:
    try:
        lock = _lock(folder)
    except OSError:  # in use, gone, or another account's
        return
    try:
        for _ in range(TRIES):  # a process that waits for a dead file server is left to the next agent
            _kill_all_in(folder)
            if remove_folder(folder):
                break
            time.sleep(PAUSE_SECONDS)
    finally:
        os.close(lock)


def _kill_all_in(folder: str) -> None:
    """Do whatever this folder's hierarchy allows."""
    for name, value in (("cgroup.kill", "1"), ("pids.max", "0")):
        with contextlib.suppress(OSError):
            _write(f"{folder}/{name}", value)
    send_signal(members_of(folder), signal.SIGKILL)
    for path in subtree(folder):
        with contextlib.suppress(OSError):
            _write(f"{path}/freezer.state", "THAWED")
