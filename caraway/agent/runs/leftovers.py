"""Clearing away what a uid has left in the places where any account may write."""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

OPEN_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue", "/dev/hugepages", "/run/lock")
SYSTEM_PATH = "/usr/bin:/bin"  # find's -execdir refuses a PATH with a relative folder in it
MOST_ARGUMENTS = 400
IPC_RMID = 0
_libc = ctypes.CDLL(None)


def clear(uid: int, heir: int) -> None:
    """Remove a uid's files and IPC objects. No process may run as it meanwhile.

    What it made at the top of OPEN_FOLDERS is deleted. What it put into somebody else's folder may be a
    result that they wait for, so that is only given to `heir`, a uid that runs nothing.
    """
    folders = list(dict.fromkeys(os.path.realpath(path) for path in OPEN_FOLDERS if os.path.isdir(path)))
    owned = ("-uid", str(uid))
    for folder in folders:
        _find(folder, _own_entries(folder, uid), *owned, "-delete")
    closed_to_uid = ("-type", "d", "!", *owned, "!", "-gid", str(uid), "!", "-perm", "-o=x")
    chown = ("chown", "--no-dereference", f"--from=+{uid}", f"+{heir}:+{heir}")
    _find("/", folders, *closed_to_uid, "-prune", "-o", *owned, "-execdir", *chown, "{}", "+")
    _remove_ipc_objects(uid)


def _own_entries(folder: str, uid: int) -> list[str]:
    names = []
    for name in os.listdir(folder):
        with contextlib.suppress(OSError):  # it has just gone
            if os.lstat(f"{folder}/{name}").st_uid == uid:
                names.append(f"./{name}")
    return names


def _find(folder: str, paths: list[str], *expression: str) -> None:
    """Run find, which follows no link and copes with any depth.

    Its errors are ignored, since it complains of files that others delete meanwhile.
    """
    for first in range(0, len(paths), MOST_ARGUMENTS):
        command = ["find", *paths[first : first + MOST_ARGUMENTS], "-xdev", *expression]
        subprocess.run(command, cwd=folder, env={"PATH": SYSTEM_PATH}, stderr=subprocess.DEVNULL, check=False)


def _remove_ipc_objects(uid: int) -> None:
    """Remove the System V objects that it owns or made. A creator keeps rights to what it gives away."""
    removers: dict[str, Callable[[int], int]] = {
        "shm": lambda key: _libc.shmctl(key, IPC_RMID, None),
        "msg": lambda key: _libc.msgctl(key, IPC_RMID, None),
        "sem": lambda key: _libc.semctl(key, 0, IPC_RMID),
    }
    for kind, remove in removers.items():
        with contextlib.suppress(FileNotFoundError):  # a kernel without them
            heading, *rows = map(str.split, Path(f"/proc/sysvipc/{kind}").read_text().splitlines())
            for row in rows:
                if str(uid) in (row[heading.index("uid")], row[heading.index("cuid")]):
                    remove(int(row[1]))
