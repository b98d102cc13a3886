"""Stands in for systemctl on a machine of `network.py`, as far as the manual and deploy/ need it.

It obeys Wants, User, EnvironmentFile, ExecStart and Type=oneshot. Debian's own services go by their init
scripts. Each unit's output is appended to a file in the folder $UNIT_LOGS.
"""

import os
import pwd
import re
import shlex
import subprocess
import sys
from pathlib import Path

import psutil

UNITS = Path("/etc/systemd/system")


def read_unit(name):
    """The values of each key, with the instance of a template filled in."""
    template = re.fullmatch(r"(.+@)(\w+)\.service", name)
    path = UNITS / (f"{template[1]}.service" if template else name)
    text = path.read_text().replace("%i", template[2] if template else "")
    values = {}
    for key, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE):
        values[key] = f"{values.get(key, '')} {value}".strip()
    return values


def wanted_by(unit):
    return [name for name in unit.get("Wants", "").split() if name.startswith("caraway")]


def pid_file(name):
    return Path("/run", f"{name}.pid")


def start(name, started):
    if name in started:
        return
    started.add(name)
    unit = read_unit(name)
    for wanted in wanted_by(unit):
        start(wanted, started)
    if "ExecStart" not in unit:
        return
    settings = dict(re.findall(r"^(\w+)=(.*)$", Path(unit["EnvironmentFile"]).read_text(), re.MULTILINE))
    command = re.sub(r"\$\{(\w+)\}", lambda found: settings[found[1]], unit["ExecStart"])
    account = pwd.getpwnam(unit.get("User", "root"))
    with Path(os.environ["UNIT_LOGS"], f"{os.uname().nodename}-{name}.log").open("ab") as log:
        process = subprocess.Popen(
            shlex.split(command),
            env={"PATH": os.defpath, "HOME": account.pw_dir} | settings,
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=[],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    if unit.get("Type") != "oneshot":
        pid_file(name).write_text(str(process.pid))
    elif process.wait():
        sys.exit(f"{name} failed")


def stop(name):
    if name.endswith(".target"):
        for wanted in wanted_by(read_unit(name)):
            stop(wanted)
        return
    process = psutil.Process(int(pid_file(name).read_text()))
    process.terminate()
    process.wait(60)


def main(verb, *arguments):
    for name in [word for word in arguments if word != "--now"]:
        unit = name if "." in name else f"{name}.service"
        if not name.startswith("caraway"):
            subprocess.run([f"/etc/init.d/{name}", verb], check=True)
        elif verb == "stop":
            stop(unit)
        elif verb == "start" or (verb == "enable" and "--now" in arguments):
            start(unit, set())
        else:
            sys.exit(f"The stand-in cannot {verb} {name}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
