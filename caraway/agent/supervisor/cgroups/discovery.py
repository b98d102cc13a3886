"""Finding the folders of the cgroups that this process is in."""

import os

UNIFIED = ""  # stands for the hierarchy of v2, which /proc lists with no controller


def own_folders() -> dict[str, str]:
    try:
        return folders_from(_read("/proc/self/cgroup"), _read("/proc/self/mountinfo"))
    except FileNotFoundError:  # a kernel with no cgroups
        return {}


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def folders_from(memberships: str, mountinfo: str) -> dict[str, str]:
    """By controller, the folder of a process's cgroup, given those two files of its folder in /proc."""
    cgroups: dict[str, str] = {}
    for line in memberships.splitlines():
        _, controllers, path = line.split(":", 2)
        cgroups |= dict.fromkeys(controllers.split(","), path)
    folders = {}
    for line in mountinfo.splitlines():
        mount, _, file_system = line.partition(" - ")
        kind, _, options = file_system.split(" ")[:3]
        if kind not in ("cgroup", "cgroup2"):
            continue
        root, mount_point = map(_unescape, mount.split(" ")[3:5])
        for controller in options.split(",") if kind == "cgroup" else [UNIFIED]:
            path = cgroups.get(controller, "")
            # A container may have only a part of a hierarchy mounted, or be outside what is
            if path and f"{path}/".startswith(f"{root.rstrip('/')}/") and "/../" not in f"{path}/":
                folders[controller] = os.path.normpath(f"{mount_point}/{path.removeprefix(root)}")
    return folders


def _unescape(field: str) -> str:
    """mountinfo writes a space or a backslash as a backslash and three octal digits."""
    first, *others = field.split("\\")
    return first + "".join(chr(int(part[:3], 8)) + part[3:] for part in others)
