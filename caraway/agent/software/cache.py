"""The machine's bounded cache of software, such as images and environments. It outlasts the agent.

All of it may block, so it runs on worker threads, of which any number may use it at once.
"""

import contextlib
import hashlib
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from caraway.agent.accounts import Account
from caraway.agent.failures import RunFailure
from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.scratch import remove_tree
from caraway.agent.software.folders import PUBLIC, CacheRoot, group_of
from caraway.agent.software.sealing import seal
from caraway.private_files import write_atomically

SHARE_OF_DISK = 0.25  # of the room that the cache and the free space have together
POLL_SECONDS = 0.1

Key = tuple[str, str]  # a part of the cache, and what names an entry within it


class Record(msgspec.Struct):
    """What is stored beside an entry. The file's modification time is when the entry was last used."""

    key: str
    size: int


@dataclass
class Entry:
    """A folder of software that is whole. It is not deleted while it has pins."""

    path: str
    size: int
    group: int | None  # that a job's account needs, to reach it
    used_at: float
    pins: int = 0


@dataclass
class _Build:
    """A build in progress, for which other runs wait."""

    done: threading.Event
    failure: RunFailure | None = None


class SoftwareCache:
    def __init__(self, home: Path, scratch_parent: Path) -> None:
        self.root = CacheRoot(home, scratch_parent)
        self.pool = ""  # its identity: another pool may have a user of the same name
        self.most_bytes: int | None = None  # None: SHARE_OF_DISK
        self._entries: dict[Key, Entry] = {}
        self._builds: dict[Key, _Build] = {}
        self._lock = threading.Lock()
        self._eviction = threading.Thread()

    def open(self) -> None:
        """Take up what earlier agents cached. Builds that they left unfinished are deleted meanwhile."""
        root = self.root.find()
        if root is None:
            return
        unfinished = []
        for folder in root.glob("*/*/"):
            if folder.is_dir() and not folder.parent.is_symlink() and not self._load(folder):
                unfinished.append(str(folder))
        if unfinished:
            threading.Thread(target=_remove_all, args=[unfinished], daemon=True).start()

    def _load(self, folder: Path) -> bool:
        file = folder.with_suffix(".json")
        try:
            record = msgspec.json.decode(file.read_bytes(), type=Record)
            entry = Entry(str(folder), record.size, group_of(folder.parent), file.stat().st_mtime)
        except (OSError, msgspec.DecodeError):
            return False
        return self._entries.setdefault((folder.parent.name, record.key), entry) is entry

    def private_part(self, owner: str, account: str | None) -> str:
        """The name of the part that only this user's jobs can read."""
        return hashlib.sha256(repr((self.pool, owner, account)).encode()).hexdigest()[:12]

    def find(self, key: Key) -> Entry | None:
        """The entry, pinned, if it is cached."""
        with self._lock:
            return self._pin(key)

    def names(self, part: str, prefix: str) -> list[str]:
        """The names of a part's entries that begin with the prefix."""
        with self._lock:
            return [name for each, name in self._entries if each == part and name.startswith(prefix)]

    def _pin(self, key: Key) -> Entry | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        if not os.path.isdir(entry.path):  # an admin may delete any entry, or the whole cache
            del self._entries[key]
            return None
        entry.pins += 1
        _note_use(entry)
        return entry

    def pin_again(self, paths: Iterable[str]) -> list[Entry]:
        """Pin the entries that a run had under an earlier agent."""
        wanted = set(paths)
        with self._lock:
            keys = [key for key, entry in self._entries.items() if entry.path in wanted]
            return [entry for key in keys if (entry := self._pin(key))]

    def get(
        self, key: Key, builder: Account, build: Callable[[str, Account], None], stopped: threading.Event
    ) -> Entry:
        """The entry, pinned. If it is missing, one caller builds it and the others wait.

        `build` is given an empty folder, and the builder with the group that it needs to reach that. If it
        raises RunFailure, so do those who waited. If it ends in any other way, one of them builds instead.
        """
        while True:
            with self._lock:
                if entry := self._pin(key):
                    return entry
                other = self._builds.get(key)
                if other is None:
                    own = self._builds[key] = _Build(threading.Event())
                    break
            _wait_for(other, stopped)
        try:
            return self._build(key, builder, build)
        except RunFailure as error:
            own.failure = error
            raise
        finally:
            with self._lock:
                del self._builds[key]
            own.done.set()

    def _build(self, key: Key, builder: Account, build: Callable[[str, Account], None]) -> Entry:
        part_name, name = key
        with self._lock:
            part = self.root.ensure_part(part_name)
        group = group_of(part)
        # Where it is built is where it stays, since an environment's files hold their own path
        folder = part / secrets.token_hex(6)
        folder.mkdir(0o700)
        try:
            uid, gid, _ = builder.credentials or (os.geteuid(), os.getegid(), ())
            os.chown(folder, uid, gid)
            build(str(folder), builder.with_group(group))
            size = seal(str(folder), uid)
            write_atomically(folder.with_suffix(".json"), msgspec.json.encode(Record(name, size)))
        except BaseException:
            remove_tree(str(folder))
            raise
        with self._lock:
            entry = self._entries[key] = Entry(str(folder), size, group, time.time(), pins=1)
        self.trim()
        return entry

    def release(self, entries: Iterable[Entry]) -> None:
        """Take away one pin of each."""
        with self._lock:
            for entry in entries:
                entry.pins -= 1
                _note_use(entry)
        self.trim()

    def trim(self) -> None:
        """Delete the least recently used entries that have no pin, until the cache is within its bound."""
        evicted = []
        with self._lock:
            size = sum(entry.size for entry in self._entries.values())
            excess = size - self._bound(size)
            for key, entry in sorted(self._entries.items(), key=lambda item: item[1].used_at):
                if excess > 0 and not entry.pins:
                    excess -= entry.size
                    evicted.append(self._entries.pop(key).path)
        _remove_all(evicted)

    def make_room(self) -> bool:
        """Begin to delete the least recently used entry that has no pin. False if none is being deleted."""
        with self._lock:
            unused = [key for key, entry in self._entries.items() if not entry.pins]
            if unused and not self._eviction.is_alive():
                oldest = self._entries.pop(min(unused, key=lambda key: self._entries[key].used_at))
                self._eviction = threading.Thread(target=_remove_all, args=[[oldest.path]], daemon=True)
                self._eviction.start()
                return True
            return self._eviction.is_alive()

    def _bound(self, size: int) -> float:
        if self.most_bytes is not None:
            return self.most_bytes
        with contextlib.suppress(OSError):
            if self.root.path:
                return SHARE_OF_DISK * (size + shutil.disk_usage(self.root.path).free)
        return size


def public(name: str) -> Key:
    """The key of an entry that any job may read."""
    return PUBLIC, name


def _wait_for(build: _Build, stopped: threading.Event) -> None:
    while not build.done.wait(POLL_SECONDS):
        if stopped.is_set():
            raise GivenUp
    if build.failure:
        failure = build.failure.failure
        raise RunFailure(failure.reason, failure.code, failure.subcode, failure.blame)


def _note_use(entry: Entry) -> None:
    entry.used_at = time.time()
    with contextlib.suppress(OSError):
        os.utime(f"{entry.path}.json")


def _remove_all(folders: list[str]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            Path(f"{folder}.json").unlink(missing_ok=True)  # first, so that a crash leaves no half entry
            remove_tree(folder)
