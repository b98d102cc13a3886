"""Finding the machine's container runtimes, by running a container with each. All of it blocks."""

import os
import shutil
from collections.abc import Iterator

from caraway.agent.containers import enclosing, shim
from caraway.agent.containers.apptainer import Apptainer
from caraway.agent.containers.podman import Podman
from caraway.agent.containers.runtime import SYSTEM_PATH, Command, Image, Runtime
from caraway.agent.failures import RunFailure
from caraway.agent.runs.setup import Setup
from caraway.protocol import Capability

CHOICE = "CARAWAY_CONTAINER_RUNTIMES"
USUAL_PROGRAMS = "apptainer singularity podman"
USUAL_PLACES = f"{SYSTEM_PATH}:/opt/apptainer/bin"
TRIAL_SECONDS = 60
_GREETING = "it works"


def installed() -> Iterator[Runtime]:
    """Each way in which a container might be run here, in order of preference."""
    for name in os.environ.get(CHOICE, USUAL_PROGRAMS).split():
        program = shutil.which(name, path=f"{os.environ.get('PATH', '')}:{USUAL_PLACES}")
        if program is None:
            continue
        if "podman" not in os.path.basename(program):
            yield Apptainer(os.path.abspath(program))
            continue
        # Podman prefers crun, which fails on a machine that has both versions of cgroups
        found = [name for name in ("runc", "crun") if shutil.which(name, path=SYSTEM_PATH)]
        for oci_runtime in found or [""]:
            yield Podman(os.path.abspath(program), oci_runtime)


def try_out(setup: Setup, runtime: Runtime) -> Capability:
    """Start a container as a job's would be. Its image is empty, since the shim brings a shell."""
    run = setup.run
    assert run.account
    image = Image(path=f"{run.folder}/image")
    try:
        with run.account.acting():
            for name in ("dev", "proc", "sys", "etc", "tmp", "var/tmp"):
                os.makedirs(f"{image.path}/{name}", exist_ok=True)
        job = Command([*shim.tool("sh"), "-c", f"echo {_GREETING}"], {})
        command = enclosing.enclose(run, runtime, image, job)
        result = setup.execute(command.words, environment=command.environment, seconds=TRIAL_SECONDS)
        if result.status != 0 or _GREETING not in result.log:
            return Capability(error=result.log_end or "A trial container printed nothing.")
        with run.account.acting():
            asked = runtime.version(str(run.folder), run.account)
        version = setup.execute(
            asked.words, environment=asked.environment, seconds=TRIAL_SECONDS, capture_output=True
        ).output
    except (RunFailure, OSError) as error:
        return Capability(error=str(error))
    words = " ".join(version.decode(errors="replace").split())
    return Capability(detail=words.rpartition(" ")[2], attributes=runtime.attributes(words))
