"""Programs and inputs for jobs, which may run under another account than the one that writes them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path


def write(path: Path, text: str) -> Path:
    """An executable file with exactly this text."""
    path.write_text(text, encoding="utf-8")
    path.chmod(0o755)
    return path


def script(path: Path, body: str) -> Path:
    return write(path, f"#!/bin/sh\n{body}\n")


def populate(folder: Path, files: Mapping[str, str]) -> None:
    """Write each text byte for byte, in folders that any account can write."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    for inner in filter(Path.is_dir, folder.rglob("*")):
        inner.chmod(0o777)
