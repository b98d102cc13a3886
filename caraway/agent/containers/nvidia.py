"""What a container needs of NVIDIA's driver: its devices, and its libraries, which must match the kernel's.

Every device is shown. The run's cgroup decides which of them the job can open.
"""

import glob
import os
import re
import shutil

from caraway.agent.containers.runtime import SYSTEM_PATH, Bind

LIBRARIES = "/.singularity.d/libs"  # where Apptainer puts them
DEVICES = "/dev/nvidia*"
LOADERS_CACHE = "/etc/ld.so.cache"
_LIBRARY = re.compile(rb"/[\w./+-]+/lib(?:cuda|cudadebugger|nvcuvid|nvoptix|nvidia-[\w-]+)\.so[\d.]*(?=\0)")
_ELF_64 = b"\x7fELF\x02"


def binds() -> list[Bind]:
    found = [Bind(path, path) for path in sorted(glob.glob(DEVICES))]
    with open(LOADERS_CACHE, "rb") as file:
        libraries = sorted(map(os.fsdecode, _LIBRARY.findall(file.read())))
    found += [Bind(path, f"{LIBRARIES}/{os.path.basename(path)}", True) for path in filter(_fits, libraries)]
    if program := shutil.which("nvidia-smi", path=SYSTEM_PATH):
        found.append(Bind(program, "/usr/local/nvidia/bin/nvidia-smi", True))
    return found


def _fits(library: str) -> bool:
    """The driver also installs 32-bit libraries of the same names."""
    try:
        with open(library, "rb") as file:
            return file.read(len(_ELF_64)) == _ELF_64
    except OSError:
        return False
