"""Opening a program's folder and streams as its account, and explaining why it would not start."""

import contextlib
import errno
import os
import resource
import shutil

from caraway.agent.accounts import Account
from caraway.agent.failures import RunFailure, failing_as
from caraway.agent.supervisor.client import Launch
from caraway.agent.supervisor.spawning import MachineFault
from caraway.protocol import DEFAULT_PATH, Blame, RunSpec
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.reader import open_folder, open_path, refuse_own_terminal


def open_launch(
    account: Account,
    command: list[str],
    environment: dict[str, str],
    directory: str,
    streams: tuple[str, ...],
    appends: bool = False,
) -> Launch:
    """Open a program's folder and streams as its account, and find the program. Raises RunFailure.

    Paths are relative to `directory`. A bare name that is not there is looked for on the job's PATH.
    """
    environment = {"PATH": DEFAULT_PATH, "HOME": account.home or directory, **environment}
    stdin, stdout, stderr = (os.path.join(directory, path or os.devnull) for path in streams)
    launch = Launch(list(command), environment, account, [])
    keep = launch.descriptors.append
    try:
        with account.acting():
            with failing_as(HoldCode.IwdError, f"Cannot enter the working directory '{directory}'"):
                keep(open_folder(directory))
            with failing_as(HoldCode.UnableToOpenInput, f"Failed to open '{stdin}' as standard input"):
                keep(_open_stream(stdin, os.O_RDONLY))
            keep(_open_output(stdout, "output", appends))
            if stderr == stdout:
                keep(os.dup(launch.descriptors[-1]))
            else:
                keep(_open_output(stderr, "error", appends))
            launch.command[0] = _find_program(command[0], directory, environment["PATH"])
    except BaseException:
        launch.close()
        raise
    return launch


def _open_stream(path: str, flags: int) -> int:
    if path == os.devnull:  # most streams are, and it needs none of the care
        return os.open(path, flags, 0o666)
    descriptor = refuse_own_terminal(open_path(path, flags))
    os.set_blocking(descriptor, True)
    return descriptor


def _open_output(path: str, stream: str, appends: bool) -> int:
    with failing_as(HoldCode.UnableToOpenOutput, f"Failed to open '{path}' as standard {stream}"):
        return _open_stream(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if appends else os.O_TRUNC))


def limits_of(spec: RunSpec) -> list[tuple[int, tuple[int, int]]]:
    """The resource limits that the job asks for. As in HTCondor, it may raise its stack but not its core."""
    limits = []
    if spec.stack_bytes is not None:
        hard_limit = _hard_limit(resource.RLIMIT_STACK, "stack_size", spec.stack_bytes)
        limits.append((resource.RLIMIT_STACK, (spec.stack_bytes, hard_limit)))
    if spec.core_bytes is not None:
        hard_limit = _hard_limit(resource.RLIMIT_CORE, "coresize", spec.core_bytes)
        size = hard_limit if spec.core_bytes < 0 else spec.core_bytes
        limits.append((resource.RLIMIT_CORE, (size, size)))
    return limits


def _hard_limit(kind: int, command: str, wanted: int) -> int:
    _, hard_limit = resource.getrlimit(kind)
    if hard_limit != resource.RLIM_INFINITY and wanted > hard_limit:
        reason = f"{command} is {wanted:,} bytes, and this machine's agent has a hard limit of {hard_limit:,}"
        raise RunFailure(reason, HoldCode.FailedToCreateProcess, errno.EPERM, Blame.UNSURE)
    return hard_limit


def _find_program(name: str, directory: str, search_path: str) -> str:
    path = os.path.join(directory, name)
    # The check also makes a slow file server answer here, and not while the supervisor waits
    if os.path.isfile(path) or "/" in name:
        return path
    return shutil.which(name, path=search_path) or path


def explain_exec_error(launch: Launch, error: OSError) -> RunFailure:
    """The failure, with a hint. The kernel says "no such file" of a script when it means its interpreter."""
    if isinstance(error, MachineFault):
        return RunFailure(error.reason, HoldCode.FailedToCreateProcess, error.errno or 0, Blame.MACHINE)
    program = launch.command[0]
    first_line = b""
    with contextlib.suppress(OSError, ValueError), launch.account.acting():
        if os.path.isfile(program):
            with open(program, "rb") as file:
                first_line = file.readline(256)
    hint = ""
    if first_line.startswith(b"#!") and first_line.endswith(b"\r\n"):
        hint = ". Its #! line ends in CRLF, as saved on Windows: convert it with dos2unix"
    elif first_line.startswith(b"\xef\xbb\xbf#!"):
        hint = ". A byte-order mark stands before its #! line: save it without one"
    elif first_line.startswith(b"#!") and error.errno == errno.ENOENT:
        hint = (
            f". The interpreter of its first line, {os.fsdecode(first_line.strip())}, is not on this machine"
        )
    elif error.errno == errno.ENOEXEC:
        hint = ". It is not a program for this machine, and has no #! line"
    elif error.errno == errno.EACCES:
        hint = f". It must be executable by {launch.account.name}"
    reason = f"Failed to execute '{program}': {error.strerror} (errno {error.errno}){hint}"
    return RunFailure(reason, HoldCode.FailedToCreateProcess, error.errno or 0)
