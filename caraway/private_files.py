"""Writes small files that only their owner may read, such as keys and tokens."""

import os
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file in one step, durably, with one that only its owner can read."""
    writer = int.from_bytes(os.urandom(8))  # not the pid, which threads and containers share
    draft = path.with_name(f".{path.name}.{writer}.draft")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)  # it takes room on a disk that may be full
        raise
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def remove_drafts(folder: Path) -> None:
    """Delete the temporary files that killed writers left. Assumes that no writer is active in the folder."""
    for draft in folder.glob(".*.[0-9]*.draft"):
        draft.unlink(missing_ok=True)
