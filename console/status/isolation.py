"""Findings about the machines that cannot keep their jobs apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from caraway.agent.hardware import gpu_access
from caraway.agent.hardware.cgroups import CAPABILITY_NAMES
from caraway.agent.runs import private_folders
from console.common.text import first_few
from console.status.findings import MACHINES_NAMED, Finding
from scheduler.models import Machine

_REMEDY = (
    "Run the agent as root, or in a cgroup of its own: `systemd-run --user --scope -p Delegate=yes COMMAND`."
)
_REMEDIES = dict.fromkeys(CAPABILITY_NAMES, _REMEDY) | dict.fromkeys(
    (private_folders.CAPABILITY, gpu_access.CAPABILITY),
    "Run the agent as root, on the host itself or in a privileged container.",
)


def cgroups() -> Iterator[Finding]:
    """One for each capability that is lacking. Machines' reasons name their own paths, so one is quoted."""
    lacking: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for machine in Machine.objects.present().order_by("name").only("name", "hardware"):
        capabilities = machine.reported_hardware.capabilities
        for name in _REMEDIES:
            if name in capabilities and capabilities[name].error:
                lacking[name][machine.name] = capabilities[name].error
    for name, errors in lacking.items():
        first, error = next(iter(errors.items()))
        reason = error if len(errors) == 1 else f"{first} says: {error}"
        machines = first_few(list(errors), MACHINES_NAMED)
        yield Finding(f"{name} cannot be used on {machines}. {reason}", _REMEDIES[name], serious=False)
