"""The core file of a job that crashed in its scratch folder."""

import contextlib
import os
import re
import sys
from collections.abc import Collection

from caraway.transfer.reader import open_regular

ET_CORE = 4  # e_type, in elf(5)


def name_core_file(folder: str, job: str, untouched: Collection[str]) -> str | None:
    """Rename the job's core file, if there is one, to core.CLUSTER.PROC, and return that name."""
    for name in os.listdir(folder):
        if re.fullmatch(r"core(\.\d+)?", name) and name not in untouched and _is_core(f"{folder}/{name}"):
            os.rename(f"{folder}/{name}", f"{folder}/core.{job}")
            return f"core.{job}"
    return None


def _is_core(path: str) -> bool:
    with contextlib.suppress(OSError), open_regular(path) as file:
        header = file.read(18)
        return header.startswith(b"\x7fELF") and int.from_bytes(header[16:], sys.byteorder) == ET_CORE
    return False
