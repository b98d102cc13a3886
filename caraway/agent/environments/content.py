"""Naming an environment by what it is built from. Call these as the job's account."""

import errno
import glob
import hashlib
import os
import shutil
from collections.abc import Iterator
from functools import lru_cache

from caraway.language.environment_files import Recipe
from caraway.language.requirements_files import Line, archives_in
from caraway.transfer import reader

MOST_FILES = 20_000  # of one local package, or one folder of packages
# What tools leave in a package's source, and no build reads
_ANYWHERE = ("__pycache__", ".git", ".hg", ".venv", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache")
_AT_THE_TOP = ("build", "dist", "venv")


def digest(recipe: Recipe, *others: object) -> str:
    """It is the same wherever the files are, so jobs that are each sent their own copy share one build."""
    pip = recipe.pip
    parts = [others, pip.flags, [*map(_content, pip.wanted)], [*map(_content, pip.constraints)]]
    if conda := recipe.conda:
        parts += [conda.dependencies, [*map(_channel, conda.channels)], [*conda.variables.items()]]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def copy_package(folder: str, target: str) -> None:
    """Copy a package's source, since a build writes in it."""
    for name in _source_files(folder):
        os.makedirs(os.path.dirname(f"{target}/{name}"), exist_ok=True)
        with reader.open_regular(f"{folder}/{name}") as file, open(f"{target}/{name}", "xb") as copy:
            shutil.copyfileobj(file, copy)
            os.fchmod(copy.fileno(), os.fstat(file.fileno()).st_mode & 0o755 | 0o600)


def _content(line: Line) -> object:
    if not line.path:
        return line.text
    if not os.path.isdir(line.path):
        folder, name = os.path.split(line.path)
        names = [name]
    elif line.is_package:
        folder, names = line.path, [*_source_files(line.path)]
    else:
        folder, names = line.path, archives_in(line.path)
    return line.text, line.rest, _digests(folder, names)


def _channel(channel: str) -> object:
    """A local channel's index has the checksum of each of its packages."""
    if not channel.startswith("/"):
        return channel
    return _digests(channel, glob.glob("*/repodata.json*", root_dir=channel))


def _source_files(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    count = 0
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        skipped = _ANYWHERE + _AT_THE_TOP if parent == folder else _ANYWHERE
        folders[:] = [name for name in folders if name not in skipped and not name.endswith(".egg-info")]
        count += len(files) + len(folders)
        if count > MOST_FILES:
            raise OSError(errno.E2BIG, f"It holds more than {MOST_FILES:,} files", folder)
        paths = (f"{parent}/{name}" for name in files)
        yield from (os.path.relpath(path, folder) for path in paths if os.path.isfile(path))


def _digests(folder: str, names: list[str]) -> list[tuple[str, bytes]]:
    digests = []
    for name in sorted(names):
        path = f"{folder}/{name}"
        status = os.stat(path)
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        digests.append((name, _file_digest(path, version)))
    return digests


@lru_cache(maxsize=2 * MOST_FILES)
def _file_digest(path: str, _version: tuple[int, ...]) -> bytes:
    """Remembered, so that each start does not read gigabytes of wheels."""
    with reader.open_regular(path) as file:
        return hashlib.file_digest(file, "sha256").digest()
