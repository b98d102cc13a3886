"""The shell script that starts a job inside its container, and leaves word of how that went.

Both runtimes report their own failures as exit codes, which a job may have too. The script tells them apart.
It also sets the job's variables last, so that they override the image's and do not steer the runtime. An
image may have no shell, so the script runs on the machine's, which is mounted with its libraries.
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping

from caraway.agent.containers import nvidia
from caraway.agent.containers.runtime import SYSTEM_PATH, Bind

TOOLS = "/.caraway"
STARTED = "started"
VARIABLES = "variables.sh"  # the job's, as its program got them
# The image's preloaded libraries may not suit the machine's shell
PUT_PRELOAD_ASIDE = 'export _CARAWAY_PRELOAD="${LD_PRELOAD:-}"\nunset LD_PRELOAD\n'
STEERS_RUNTIME = re.compile(
    r"_?(APPTAINER|SINGULARITY|CONTAINERS?|PODMAN|STORAGE|REGISTRY|XDG|DBUS|LD|LISTEN)_.*"
    r"|NOTIFY_SOCKET|BASH_ENV|ENV|GOMAXPROCS|GODEBUG|GOGC|GOMEMLIMIT"
)
"""Variables that only the job may see. The runtime would take them as its own settings."""

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_BEGINNING = f"""
unset CONTAINERS_CONF CONTAINERS_STORAGE_CONF XDG_RUNTIME_DIR
unset _CONTAINERS_USERNS_CONFIGURED _CONTAINERS_ROOTLESS_UID _CONTAINERS_ROOTLESS_GID
if [ -z "$APPTAINER_CONTAINER$SINGULARITY_CONTAINER" ]; then
    export PATH={SYSTEM_PATH}
    for _caraway_file in /.singularity.d/env/*.sh; do [ -f "$_caraway_file" ] && . "$_caraway_file"; done
fi
[ -z "$_CARAWAY_PRELOAD" ] || export LD_PRELOAD="$_CARAWAY_PRELOAD"
unset _CARAWAY_PRELOAD
"""
_FOR_GPUS = f"""
export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}{nvidia.LIBRARIES}"
export PATH="$PATH:/usr/local/nvidia/bin"
"""
# Only an exec that fails leaves the shell there to run its trap
_END = f"""
[ -z "$BASH_VERSION" ] || shopt -s execfail
export -p > "$_caraway_state/{VARIABLES}"
trap 'echo $? > "$_caraway_state/outcome"' EXIT
echo {STARTED} > "$_caraway_state/outcome"
exec "$@"
"""


@functools.cache
def _files() -> dict[str, str]:
    """The machine's files that the tools need, by their names in TOOLS. Raises OSError."""
    files = {}
    for name in ("sh", "unshare"):
        program = shutil.which(name, path=SYSTEM_PATH)
        if program is None:
            raise FileNotFoundError(f"{name} is not installed")
        files[name] = program
        # With this variable, the loader lists a program's libraries instead of running it
        tracing = {"LD_TRACE_LOADED_OBJECTS": "1"}
        listed = subprocess.run([program], env=tracing, input="", capture_output=True, text=True, check=False)
        for library, path in re.findall(r"(?m)^\s*(?:(\S+) => )?(/\S+) \(0x", listed.stdout):
            files["loader" if os.path.basename(path).startswith("ld") else library] = path
    if "loader" not in files:
        raise FileNotFoundError("this machine's sh does not use the GNU C library")
    return {name: os.path.realpath(path) for name, path in files.items()}


def binds() -> list[Bind]:
    """Do not call it while acting as an account: the loader would then list nothing."""
    return [Bind(path, f"{TOOLS}/{name}", True) for name, path in _files().items()]


def tool(name: str) -> list[str]:
    """The words that run one of the machine's tools in a container."""
    return [f"{TOOLS}/loader", "--library-path", TOOLS, f"{TOOLS}/{name}"]


def script(state: str, environment: Mapping[str, str], has_gpus: bool) -> str:
    """It runs its arguments. `state`/outcome then holds STARTED, or else the shell's code for why not."""
    parts = [_BEGINNING, *_exports(environment), _FOR_GPUS if has_gpus else ""]
    return "".join([*parts, f"_caraway_state={shlex.quote(state)}", _END])


def visit_script(state: str, environment: Mapping[str, str], shells: list[str]) -> str:
    """It gives its arguments to the first of the shells that the image has, or else to the machine's."""
    saved = shlex.quote(f"{state}/{VARIABLES}")
    parts = [f"[ ! -f {saved} ] || command . {saved}\n", *_exports(environment)]
    for shell in map(shlex.quote, shells):
        parts.append(f'if command -v {shell} > /dev/null; then SHELL={shell} exec {shell} "$@"; fi\n')
    return "".join([*parts, f'exec {shlex.join(tool("sh"))} "$@"'])


def _exports(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        if _NAME.fullmatch(name):  # `command`, so that a name which the shell keeps for itself is no error
            yield f"command export {name}={shlex.quote(value)} 2> /dev/null\n"
