"""Why a run could not go on, in the terms of a hold."""

import contextlib
import errno
import os
from collections.abc import Iterator

from caraway.errors import CarawayError
from caraway.protocol import Blame, Failure
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.bundles import printable


class RunFailure(CarawayError):
    """Ends a run as FAILED. `failure` is what the server is told."""

    def __init__(self, reason: str, code: int, subcode: int = 0, blame: Blame = Blame.JOB) -> None:
        super().__init__(printable(reason))
        self.failure = Failure(reason=str(self), code=int(code), subcode=subcode, blame=blame)


@contextlib.contextmanager
def failing_as(code: HoldCode, what: str, blame: Blame = Blame.JOB) -> Iterator[None]:
    """Turn an OSError into a RunFailure with this hold code, whose reason begins with `what`."""
    try:
        yield
    except OSError as error:
        number = error.errno or errno.EIO
        cause = error.strerror or str(error) or os.strerror(number)
        raise RunFailure(f"{what}: {cause} (errno {number})", code, number, blame) from error
    except ValueError as error:  # a NUL in a path
        raise RunFailure(f"{what}: {error}", code, errno.EINVAL) from error
