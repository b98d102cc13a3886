"""Starting a program as its account."""

import contextlib
import fcntl
import os
import resource
import subprocess
import termios
from collections.abc import Iterator, Sequence
from functools import partial

from caraway.agent.supervisor import namespaces

Credentials = tuple[int, int, Sequence[int]]
Limits = Sequence[tuple[int, tuple[int, int]]]  # each as the arguments of setrlimit


class MachineFault(OSError):
    """Keeps a program from starting here through no fault of its own. Every user may read the reason."""

    def __init__(self, reason: str, number: int) -> None:
        super().__init__(number, reason)
        self.reason = reason


def spawn(
    command: list[str],
    environment: dict[str, str],
    account: Credentials | None,
    descriptors: list[int],
    limits: Limits = (),
) -> int:
    """Start a program in a new session, and return its pid. The caller reaps it.

    After its folder and streams, `descriptors` may have the mount namespace that it is to be in.
    """
    folder, stdin, stdout, stderr, *namespace = descriptors
    uid, gid, groups = account or (None, None, None)
    with contextlib.ExitStack() as stack:
        stack.callback(os.chdir, "/")
        directory: int | str = folder
        if namespace:
            directory = os.readlink(f"/proc/self/fd/{folder}")  # the descriptor leads to the machine's mounts
            stack.enter_context(namespaces.inside(*namespace))
        with acting_as(account):  # Popen would change folder while still root, whom a file server may refuse
            os.chdir(directory)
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
            # With none, Popen can use vfork
            preexec_fn=partial(_before_exec, limits) if limits or os.isatty(stdin) else None,
        )
    process.returncode = 0  # or subprocess would reap it, and take its usage
    return process.pid


def _before_exec(limits: Limits) -> None:
    set_limits(limits)
    with contextlib.suppress(OSError):  # its input is no terminal, or is another session's
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def set_limits(limits: Limits) -> None:
    for kind, values in limits:
        resource.setrlimit(kind, values)


@contextlib.contextmanager
def acting_as(account: Credentials | None) -> Iterator[None]:
    """Give the whole process only the account's rights, which suits one that has a single thread."""
    if account is None:
        yield
        return
    uid, gid, groups = account
    own_gid = os.getegid()
    own_groups = os.getgroups()
    try:
        os.setgroups(groups)
        os.setegid(gid)
        os.seteuid(uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups)
