"""The file at the top of the spool that names its pool, and the newest event of that pool's database."""

from __future__ import annotations

from pathlib import Path

import msgspec

from caraway.errors import BadInput
from caraway.private_files import write_atomically
from scheduler.files import spool

NAME = "pool.json"


class Location(msgspec.Struct):
    host: str
    path: str
    inode: int


class SpoolMark(msgspec.Struct, kw_only=True):
    pool: str = ""
    """The pool's identity. A spool that is being restored has none yet."""
    last_event: int = 0
    restored_from: float | None = None
    """When the backup was taken, until the database knows that it is a copy."""
    location: Location | None = None
    """Where the spool was when `caraway up` last ran."""


def read(folder: Path | None = None) -> SpoolMark | None:
    path = (folder or spool.area("")) / NAME
    try:
        return msgspec.json.decode(path.read_bytes(), type=SpoolMark)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise BadInput(f"{error}. Delete the file, and run `caraway take-over`.", file=str(path)) from None


def write(mark: SpoolMark) -> None:
    spool.area("").mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(spool.area(NAME), msgspec.json.encode(mark))
