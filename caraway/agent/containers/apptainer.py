"""Apptainer, and Singularity, which has the same commands."""

import os
import pwd
import re
from pathlib import Path

from caraway.agent.accounts import Account
from caraway.agent.containers import shim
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
from caraway.language.images import DOCKER, Reference
from caraway.transfer.reader import open_regular

LONGEST_RUNSCRIPT = 1 << 20
_WITH_PASSWD = 'mount -n --bind "$1" /etc/passwd; shift; exec unshare "$@"'
_OCI_COMMANDS = re.compile(r"\nOCI_ENTRYPOINT='(.*?)'\nOCI_CMD='(.*?)'\n", re.DOTALL)


class Apptainer(Runtime):
    name = "Apptainer"
    needs_folder = False

    def attributes(self, version: str) -> dict[str, bool | int | str]:
        return super().attributes(version) | {"HasSingularity": True, "SingularityVersion": version}

    def version(self, state: str, account: Account) -> Command:
        return self._command(account, state, ["--version"])

    def pull(self, reference: Reference, root: str, state: str, logins: str, account: Account) -> Command:
        flags = ["--sandbox", "--fix-perms", "--disable-cache", f"--authfile={logins}"]
        if allows_http(reference):
            flags.append("--no-https")
        return self._command(account, state, ["build", *flags, root, f"{DOCKER}{reference}"])

    def describe(self, root: str, output: bytes) -> Image:
        """Apptainer keeps the image's command only in a shell script, and the image may have no shell."""
        with open_regular(f"{root}/.singularity.d/runscript") as file:
            found = _OCI_COMMANDS.search(file.read(LONGEST_RUNSCRIPT).decode(errors="replace"))
        return Image(entrypoint=_words(found[1]), command=_words(found[2])) if found else Image()

    def run(self, enclosure: Enclosure, words: list[str]) -> Command:
        last_script = Path(enclosure.state, "last.sh")
        write_state(last_script, shim.PUT_PRELOAD_ASIDE)
        binds = [*enclosure.binds, Bind(str(last_script), "/.singularity.d/env/99-zz-caraway.sh", True)]
        flags = ["--contain", "--no-home", "--no-eval", f"--workdir={enclosure.state}"]
        flags += [f"--pwd={enclosure.directory}", *(bind.flag() for bind in binds)]
        if ids_of(enclosure.account)[0] == 0:  # a root that is itself in a container lacks some capabilities
            flags.append("--userns")
        if not enclosure.has_network:
            flags += ["--net", "--network=none"]
        if enclosure.has_gpus:
            flags.append("--nv")
        return self._command(enclosure.account, enclosure.state, ["exec", *flags, enclosure.image, *words])

    def _command(self, account: Account, state: str, words: list[str]) -> Command:
        words = [self.program, "--silent", "--nocolor", *words]
        if not _is_known(account):  # Apptainer refuses to run under a uid that has no name
            passwd = Path(state, "passwd")
            write_state(passwd, f"root:x:0:0::{state}:/bin/sh\n{passwd_line(account, state)}")
            words = self._as_own_root(_WITH_PASSWD, str(passwd), *back_to(account), *words)
        prefix = os.path.basename(self.program).upper()
        folders = {f"{prefix}_{name}DIR": state for name in ("TMP", "CACHE", "CONFIG")}
        return Command(words, {"PATH": self.search_path, "HOME": state, **folders})


def _is_known(account: Account) -> bool:
    try:
        pwd.getpwuid(ids_of(account)[0])
    except KeyError:
        return False
    return True


def _words(quoted: str) -> list[str]:
    """The words of a list that is double-quoted word by word, and then single-quoted whole."""
    words = re.findall(r'"((?:\\.|[^"\\])*)"', quoted.replace("'\"'\"'", "'"), re.DOTALL)
    return [re.sub(r"\\(.)", r"\1", word) for word in words]
