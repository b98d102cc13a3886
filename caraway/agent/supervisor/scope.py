"""Starting the supervisor in a systemd scope of its own, when the agent is a system service.

Jobs cannot stay in the agent's unit. Once they have controllers there, cgroups v2 lets no process into the
unit's own cgroup, so systemd before version 254 could not start an agent in place of one that had crashed.
"""

import logging
import os
import re
import subprocess
from pathlib import Path

logger = logging.getLogger(__name__)

CALL_SECONDS = 30


def command_prefix(agent_number: int) -> list[str]:
    """The words that put a command in the agent's scope, which is emptied first. No words if it has none."""
    service = _own_service()
    if service is None:
        return []
    scope = f"caraway-jobs-{agent_number}.scope"
    properties = [
        "Delegate=yes",
        "TasksMax=infinity",
        f"Before={service}",  # so at shutdown the agent stops first, and gives its jobs their time
        "KillSignal=SIGKILL",
    ]
    prefix = ["systemd-run", "--scope", "--quiet", "--collect", "--slice-inherit"]
    prefix += ["--description=Caraway jobs", *(f"--property={each}" for each in properties)]
    try:
        subprocess.run(["systemctl", "stop", scope], capture_output=True, timeout=CALL_SECONDS, check=False)
        subprocess.run([*prefix, "true"], capture_output=True, text=True, timeout=CALL_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        cause = str(getattr(error, "stderr", "") or error).strip()
        logger.warning("Jobs stay in %s, since systemd gives them no scope of their own: %s", service, cause)
        return []
    return [*prefix, f"--unit={scope}"]


def _own_service() -> str | None:
    """The system service whose main process this is, if it is root."""
    if os.geteuid() != 0 or os.getppid() != 1 or not os.path.isdir("/run/systemd/system"):
        return None
    if os.environ.get("SYSTEMD_EXEC_PID") != str(os.getpid()):  # or else it is an orphan that systemd adopted
        return None
    found = re.search(r"/([^/\n]+\.service)(/caraway-agent)?$", Path("/proc/self/cgroup").read_text(), re.M)
    return found[1] if found else None
