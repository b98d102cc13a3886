"""Telling this machine's faults from a job's. All of it blocks, so it runs on worker threads."""

import contextlib
import errno
import itertools
import logging
import os
import shutil

from caraway.agent import scratch
from caraway.agent.accounts import Account, own_name
from caraway.agent.failures import RunFailure
from caraway.protocol import Blame, RunSpec
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.bundles import SenderFailed, printable

logger = logging.getLogger(__name__)

_EXHAUSTED = {errno.EAGAIN, errno.EMFILE, errno.ENFILE}
_BROKEN_MOUNT = {errno.ESTALE, errno.ENOTCONN, errno.EHOSTDOWN, errno.ENODEV}
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT}
_SAME_ANYWHERE = {errno.EINVAL, errno.E2BIG, errno.ENAMETOOLONG, errno.EISDIR, errno.ENOEXEC, errno.ENXIO}
_STEPS_OF_STARTING = {
    HoldCode.FailedToCreateProcess,
    HoldCode.IwdError,
    HoldCode.UnableToOpenInput,
    HoldCode.UnableToOpenOutput,
    HoldCode.TransferInputError,
}


class SelfCheck:
    """Checks that scratch folders can be made. `scratch_error` says why not, as of the last check."""

    def __init__(self, space: scratch.ScratchSpace) -> None:
        self.space = space
        self.scratch_error = ""
        self._serial = itertools.count()

    def check(self) -> None:
        problem = self._try_scratch(Account(own_name(), None, None))
        if not problem:
            self.space.remove_undeleted()
        error = problem and printable(f"Cannot make a scratch folder in '{self.space.parent}': {problem}")
        if error != self.scratch_error:
            logger.warning("%s.", error or "Scratch folders can be made again")
        self.scratch_error = error

    def _try_scratch(self, account: Account) -> str:
        """Make a folder, write in it and delete it, as any job would. Returns the error, or ""."""
        try:
            folder = self.space.make_folder(f"check_{next(self._serial)}", account)
            try:
                with account.acting(), open(f"{folder}/check", "xb", buffering=0) as file:
                    file.write(b"check")
            finally:
                self.space.remove_folder(folder)
        except OSError as error:
            return f"{error.strerror} (errno {error.errno})"
        return ""

    def blame(
        self, error: RunFailure, spec: RunSpec, account: Account | None, started: bool, cached_bytes: int
    ) -> RunFailure:
        """Return the failure with its blame set. The run's folder must be gone: it may have filled the disk.

        Every user may read why a machine was set aside, so such a reason names none of the job's files.
        """
        code = error.failure.code
        number = error.failure.subcode
        if spec.failure or isinstance(error.__cause__, SenderFailed):
            return error
        self.check()
        if self.scratch_error:
            return RunFailure(self.scratch_error, code, number, Blame.MACHINE)
        if error.failure.blame is not Blame.JOB:
            return error
        if started or code not in _STEPS_OF_STARTING or number in _SAME_ANYWHERE:
            return error
        problem = self._try_scratch(account) if account else ""
        if account and problem:
            reason = (
                f"The account {account.name} cannot use a scratch folder in '{self.space.parent}': {problem}"
            )
            return RunFailure(reason, code, number, Blame.OWNER_HERE)
        if number in _NO_ROOM:
            free_kb = self._free_kb(cached_bytes)
            promised_kb = spec.resources.disk_kb
            if free_kb < promised_kb:
                reason = (
                    f"The scratch disk has {free_kb:,} KB free, and a job was promised {promised_kb:,} KB"
                )
                return RunFailure(reason, code, number, Blame.OWNER_HERE)
        if number in _EXHAUSTED:
            reason = f"Cannot start a process: {os.strerror(number)} (errno {number})"
            return RunFailure(reason, code, number, Blame.OWNER_HERE)
        if number in _BROKEN_MOUNT:
            reason = f"A file system that a job needs is not working: {os.strerror(number)} (errno {number})"
            return RunFailure(reason, code, number, Blame.OWNER_HERE)
        return RunFailure(error.failure.reason, code, number, Blame.UNSURE)

    def _free_kb(self, cached_bytes: int) -> int:
        """Free scratch space. Cached inputs count as free, or too large a job would blame the disk."""
        with contextlib.suppress(OSError):
            return (shutil.disk_usage(self.space.root).free + cached_bytes) // 1024
        return 0
