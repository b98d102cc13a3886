"""Rootless Podman.

It is used with no state of the account's: no store, no subuid range and no login session, none of which a
slot's uid has. So it runs in a user namespace that the agent makes, on an image that is already unpacked.
"""

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from caraway.agent.accounts import Account
from caraway.agent.containers import nvidia, shim, underlay
from caraway.agent.containers.runtime import (
    Bind,
    Command,
    Enclosure,
    Image,
    Runtime,
    allows_http,
    back_to,
    ids_of,
    passwd_line,
    write_state,
)
from caraway.language.images import Reference
from caraway.transfer.reader import open_regular

LONGEST_PASSWD = 1 << 20
_MACHINES_FILES = ("/etc/hosts", "/etc/resolv.conf", "/etc/hostname")
_MADE_BY_PODMAN = ("/dev", "/proc", "/sys", "/run/.containerenv")
# Podman refuses a long path for its running state. It has no use for this folder, so a tmpfs covers it
_RUN = "/dev/pts"
_WITH_RUN_FOLDER = f"mount -n -t tmpfs -o mode=700 tmpfs {_RUN}"
# Where it could write, the OCI runtime would move the job out of its run's cgroup into one of its own making
_WITH_CGROUPS_READ_ONLY = """
while read -r _ folder type _; do
    case $type in cgroup | cgroup2) mount -n -o remount,bind,ro "$folder" ;; esac
done < /proc/self/mounts
exec "$@"
"""
# vfs works on any file system, but keeps a whole copy for each layer
_PULL = """
program=$1 root=$2 driver=overlay
shift 2
store() {
    "$program" --log-level=fatal --root="$HOME/$driver" --runroot="$XDG_RUNTIME_DIR/$driver" \\
        --tmpdir="$HOME/$driver.tmp" --storage-driver=$driver --storage-opt=ignore_chown_errors=true "$@"
}
store images > /dev/null 2>&1 || driver=vfs
id=$(store pull --quiet "$@")
layers=$(store image mount "$id")
cp -dR --preserve=mode,timestamps "$layers" "$root"
store image unmount "$id" > /dev/null
store image inspect --format '{{json .Config}}' "$id"
"""


class _Config(msgspec.Struct, rename="pascal"):
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None
    env: list[str] | None = None


class Podman(Runtime):
    name = "Podman"
    needs_folder = True

    def __init__(self, program: str, oci_runtime: str = "") -> None:
        super().__init__(program)
        self.oci_runtime = oci_runtime  # empty: Podman's choice

    def attributes(self, version: str) -> dict[str, bool | int | str]:
        return super().attributes(version) | {"DockerVersion": version}

    def version(self, state: str, account: Account) -> Command:
        words = self._as_own_root(f'{_WITH_RUN_FOLDER}; exec "$@"', self.program, "--version")
        return Command(words, self._configure(account, state))

    def pull(self, reference: Reference, root: str, state: str, logins: str, account: Account) -> Command:
        flags = [f"--authfile={logins}", *(["--tls-verify=false"] if allows_http(reference) else [])]
        words = self._as_own_root(_WITH_RUN_FOLDER + _PULL, self.program, root, *flags, str(reference))
        return Command(words, self._configure(account, state))

    def describe(self, root: str, output: bytes) -> Image:
        config = msgspec.json.decode(output, type=_Config)
        variables = dict(setting.partition("=")[::2] for setting in config.env or ())
        return Image(entrypoint=config.entrypoint or [], command=config.cmd or [], environment=variables)

    def run(self, enclosure: Enclosure, words: list[str]) -> Command:
        root = f"{enclosure.state}/root"
        binds = underlay.lay_out(root, enclosure.image, _binds(enclosure), _MADE_BY_PODMAN)
        memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        flags = [
            "--interactive",
            "--env-host",
            *(
                ["--tty", "--detach-keys=", "--log-driver=none"]
                if enclosure.has_terminal
                else ["--log-driver=passthrough"]
            ),
            "--pid=host",  # the first process of a namespace would ignore the signals that it does not handle
            "--uts=host",
            "--cgroupns=host",
            "--cgroups=no-conmon",
            f"--network={'host' if enclosure.has_network else 'none'}",
            "--no-hosts",
            f"--shm-size={memory_bytes}b",  # the run's cgroup is its bound
            "--security-opt=seccomp=unconfined",
            "--security-opt=label=disable",
            f"--workdir={enclosure.directory}",
            *(bind.flag() for bind in binds),
        ]
        # With one uid, the OCI runtime can start the container only as its root
        as_account = [*shim.tool("unshare"), *back_to(enclosure.account)]
        podman = [self.program, "--log-level=fatal", "run", *flags, "--rootfs", root, *as_account, *words]
        environment = self._configure(enclosure.account, enclosure.state)
        return Command(self._as_own_root(_WITH_RUN_FOLDER + _WITH_CGROUPS_READ_ONLY, *podman), environment)

    def _configure(self, account: Account, state: str) -> dict[str, str]:
        """Write Podman's settings, and return the variables that make it read only those."""
        engine = {"lock_type": "file", "cgroup_manager": "cgroupfs", "events_logger": "none"}
        engine |= {"runtime": self.oci_runtime} if self.oci_runtime else {}
        containers = {"default_sysctls": [], "pids_limit": 0, "env": [], "keyring": False}
        network = {"network_config_dir": f"{state}/networks"}
        storage = {"driver": "vfs", "runroot": f"{_RUN}/run", "graphroot": f"{_RUN}/store"}
        _write_toml(f"{state}/containers.conf", engine=engine, containers=containers, network=network)
        _write_toml(f"{state}/storage.conf", storage=storage)
        uid, gid = ids_of(account)
        return {
            "PATH": self.search_path,
            "HOME": state,
            "TMPDIR": state,
            "XDG_RUNTIME_DIR": _RUN,
            "CONTAINERS_CONF": f"{state}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{state}/storage.conf",
            # As `podman unshare` sets them
            "_CONTAINERS_USERNS_CONFIGURED": "done",
            "_CONTAINERS_ROOTLESS_UID": str(uid),
            "_CONTAINERS_ROOTLESS_GID": str(gid),
        }


def _binds(enclosure: Enclosure) -> list[Bind]:
    """The enclosure's own, and those that Apptainer would add by itself."""
    state = enclosure.state
    binds = [Bind(f"{state}/tmp", "/tmp"), Bind(f"{state}/var_tmp", "/var/tmp"), _passwd(enclosure)]
    binds += [Bind(path if os.path.exists(path) else os.devnull, path, True) for path in _MACHINES_FILES]
    if enclosure.has_gpus:
        binds += nvidia.binds()
    return list({bind.target: bind for bind in [*binds, *enclosure.binds]}.values())


def _passwd(enclosure: Enclosure) -> Bind:
    """The image's accounts and the job's, since many programs look up their own name."""
    others = ""
    with contextlib.suppress(OSError), open_regular(f"{enclosure.image}/etc/passwd") as file:
        others = file.read(LONGEST_PASSWD).decode(errors="replace")
    path = Path(enclosure.state, "passwd")
    write_state(path, passwd_line(enclosure.account, enclosure.directory) + others)
    return Bind(str(path), "/etc/passwd", True)


def _write_toml(path: str, **tables: Mapping[str, object]) -> None:
    lines = []
    for name, table in tables.items():
        lines.append(f"[{name}]\n")
        lines += [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items()]
    write_state(path, "".join(lines))
