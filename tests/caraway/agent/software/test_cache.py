"""The software cache: one build at a time, whole or absent, and bounded."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from caraway.agent.accounts import Account
from caraway.agent.failures import RunFailure
from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.software import cache as cache_module
from caraway.agent.software import sealing
from caraway.agent.software.cache import SoftwareCache, public

OWN = Account("own", None, None)
SIZE = 1 << 20


@pytest.fixture(autouse=True)
def no_sync(monkeypatch):
    monkeypatch.setattr(sealing, "_sync_file_system", lambda folder: None)


@pytest.fixture
def reopen(tmp_path):
    """Gives the cache as a new agent finds it."""
    caches = []

    def open_cache(home="home"):
        (tmp_path / home).mkdir(exist_ok=True)
        caches.append(SoftwareCache(tmp_path / home, tmp_path))
        caches[-1].open()
        return caches[-1]

    yield open_cache
    for cache in caches:
        cache.root.close()


def fill(folder, _account):
    Path(folder, "data").write_bytes(os.urandom(SIZE))


def get(cache, name, build=fill):
    return cache.get(public(name), OWN, build, threading.Event())


@pytest.mark.parametrize(
    ("error", "builds", "failures"),
    [(None, 1, 0), (GivenUp(), 2, 1), (RunFailure("No such package", 6), 1, 8)],
)
def test_those_who_wait_share_a_build_and_its_failure_and_go_on_if_it_is_stopped(
    reopen, monkeypatch, error, builds, failures
):
    cache = reopen()
    waiting = threading.Semaphore(0)
    wait_for = cache_module._wait_for
    monkeypatch.setattr(cache_module, "_wait_for", lambda *given: (waiting.release(), wait_for(*given)))
    folders = []

    def build(folder, account):
        folders.append(folder)
        if len(folders) == 1:
            assert all(waiting.acquire(timeout=60) for _ in range(7))
            if error:
                raise error

    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(get, cache, "one", build) for _ in range(8)]
    assert [str(call.exception()) for call in calls if call.exception()] == [str(error)] * failures
    assert {call.result().path for call in calls if not call.exception()} <= {folders[-1]}
    assert [os.path.exists(folder) for folder in folders] == [False] * (builds - 1) + [failures < 8]


def test_the_least_recently_used_entry_goes_first_and_a_pinned_one_stays(reopen):
    cache = reopen()
    cache.most_bytes = int(3.5 * SIZE)
    pinned = get(cache, "pinned")
    for name in ("used again", "old", "used again", "new"):
        cache.release([get(cache, name)])
    assert cache.find(public("old")) is None
    assert len(list(cache.root.path.glob("public/*/data"))) == 3
    cache.most_bytes = 0
    cache.trim()
    assert list(cache.root.path.glob("public/*/data")) == [Path(pinned.path, "data")]


def test_the_next_agent_has_the_whole_entries_and_not_the_unfinished_ones(reopen):
    cache = reopen()
    whole, unfinished = get(cache, "whole"), get(cache, "unfinished")
    os.unlink(f"{unfinished.path}.json")
    cache = reopen()
    assert cache.find(public("unfinished")) is None
    assert [entry.path for entry in cache.pin_again([whole.path, unfinished.path])] == [whole.path]


def test_an_entry_is_read_only_whatever_its_builder_made(reopen):
    def build(folder, _account):
        Path(folder, "tool").touch()
        Path(folder, "tool").chmod(0o6722)
        Path(folder, "notes").touch(0o600)

    folder = Path(get(reopen(), "one", build).path)
    modes = [path.stat().st_mode & 0o7777 for path in (folder, folder / "tool", folder / "notes")]
    assert modes == [0o555, 0o555, 0o444]


def test_a_copied_home_gets_a_cache_of_its_own_and_a_deleted_homes_cache_goes(reopen, tmp_path):
    original = reopen()
    get(original, "one")
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/software").symlink_to(original.root.path)
    original.root.close()
    assert get(reopen("copy"), "one").path.startswith(str(original.root.path)) is False
    assert original.root.path.exists()
    (tmp_path / "home/software").unlink()
    get(reopen("third"), "one")
    assert not original.root.path.exists()
