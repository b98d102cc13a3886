"""Calls on users' files, where a mount that hangs must not hold up the caller."""

import errno
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

PATIENCE_SECONDS = 2.0
MOST_HUNG = 4  # folders of one account. Each has cost the caller one wait, and keeps a thread

T = TypeVar("T")


class FileCalls:
    """Makes each call on a thread of its own, and remembers which hang. For one caller at a time."""

    def __init__(self) -> None:
        self._hung: dict[tuple[str, str], threading.Thread] = {}  # by account and folder

    def run(self, account: str, path: str, call: Callable[[], T]) -> T:
        """Return what `call` does.

        Raises TimeoutError if it hangs, or if an earlier call in its folder still does. One that hangs may
        yet take effect.
        """
        key = account, os.path.dirname(path)
        self._hung = {each: thread for each, thread in self._hung.items() if thread.is_alive()}
        if key in self._hung or sum(name == account for name, _ in self._hung) >= MOST_HUNG:
            raise _no_answer()
        outcome = Future[T]()
        # Not an executor's thread, which the agent would wait for when it exits
        thread = threading.Thread(target=_call_into, args=(outcome, call), name="file call", daemon=True)
        thread.start()
        thread.join(PATIENCE_SECONDS)
        if not outcome.done():
            self._hung[key] = thread
            raise _no_answer()
        return outcome.result()


def _call_into(outcome: Future[T], call: Callable[[], T]) -> None:
    try:
        outcome.set_result(call())
    except BaseException as error:
        outcome.set_exception(error)


def _no_answer() -> TimeoutError:
    return TimeoutError(errno.ETIMEDOUT, "The file system does not answer")
