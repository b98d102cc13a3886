"""What the supervisor found out about cgroups, in words and attributes for the server."""

from msgspec import Struct

from caraway.agent.capabilities import Capabilities
from caraway.protocol import Capability

CGROUPS = "Cgroups"
# What is lost without each controller
_CONSEQUENCES = {
    "memory": "Jobs' memory is only sampled, so one can take another's.",
    "cpu": "A job with many threads can slow the others.",
    "pids": "A job can start any number of processes.",
    "cpuacct": "Jobs' processor time is only sampled.",
    "freezer": "Jobs are suspended by a signal, which another process can undo.",
    "devices": "A job can open GPUs that it was not given.",
}
_WITHOUT_ANY = "Jobs still run, but one can take the others' memory, cores and processes."
_NAMES = {controller: f"The cgroup controller {controller}" for controller in _CONSEQUENCES}
CAPABILITY_NAMES = (CGROUPS, *_NAMES.values())


class CgroupSupport(Struct, kw_only=True):
    version: int = 0
    controllers: list[str] = []
    error: str = ""  # why runs have no cgroups


def advertise_cgroups(capabilities: Capabilities, support: CgroupSupport) -> None:
    capabilities.set(CGROUPS, _summary(support))
    for controller, consequence in _CONSEQUENCES.items():
        is_missing = not support.error and controller not in support.controllers
        error = f"It is not enabled for the agent's cgroup. {consequence}"
        capabilities.set(_NAMES[controller], Capability(error=error) if is_missing else None)


def _summary(support: CgroupSupport) -> Capability:
    if support.error:
        return Capability(error=f"{support.error}. {_WITHOUT_ANY}", attributes={"HasCgroups": False})
    return Capability(
        detail=f"v{support.version}, one for each job",
        attributes={"HasCgroups": True, "CgroupVersion": support.version},
    )
