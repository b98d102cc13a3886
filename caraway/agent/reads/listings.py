"""Listing a user's files, with the rights of their account. Each listing gives sizes by path."""

import contextlib
import os
from collections import deque
from collections.abc import Iterator
from itertools import islice

from caraway.agent.accounts import Account
from caraway.protocol import Source
from caraway.protocol.reads import FindFiles, ListChanged
from caraway.transfer import reader
from caraway.transfer.bundles import FileError, Kind

MOST_LISTED = 100_000
MOST_EXAMINED = 20_000  # entries, so that a job which ran in a huge folder is answered for in time


def named(account: Account, paths: list[str]) -> dict[str, int]:
    files: dict[str, int] = {}
    with account.acting():
        for path in paths:
            with contextlib.suppress(FileError):
                for found in reader.walk(Source(path, "listed")):
                    if len(files) >= MOST_LISTED:
                        return files
                    if found.entry.kind is Kind.FILE and found.shown.isprintable():
                        files[found.shown] = found.entry.size
    return files


def existing(account: Account, request: FindFiles) -> dict[str, int]:
    """No size is looked up: each is given as 0."""
    with account.acting():
        found = [*filter(os.path.exists, request.paths), *filter(_is_program, request.programs)]
    return dict.fromkeys(found, 0)


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and bool(os.stat(path).st_mode & 0o111)


def changed(account: Account, request: ListChanged) -> dict[str, int]:
    files: dict[str, int] = {}
    with account.acting():
        for entry in islice(_entries_below(request.folder), MOST_EXAMINED):
            with contextlib.suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                if entry.is_file(follow_symlinks=False) and request.since <= status.st_mtime <= request.until:
                    files[entry.path] = status.st_size
    return files


def _entries_below(top: str) -> Iterator[os.DirEntry[str]]:
    """Nearest first. It follows no link, and skips hidden names: those are seldom results, often secrets."""
    waiting = deque([top])
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if entry.name.isprintable() and not entry.name.startswith("."):
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    yield entry
