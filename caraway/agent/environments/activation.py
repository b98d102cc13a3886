"""The variables that put a job in its environment. They are worked out once, and stored with it."""

import contextlib
import errno

import msgspec

from caraway.agent.failures import failing_as
from caraway.agent.runs.live_run import Run
from caraway.protocol import DEFAULT_PATH, Blame
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.reader import open_regular

FILE = "activation.json"
MOST_BYTES = 1 << 20
_OF_THE_POOL = ("_CONDOR_", "CUDA_VISIBLE_DEVICES")  # which no environment may change


def save(folder: str, variables: dict[str, str]) -> None:
    """PATH, and any other variable whose name ends so, has only the folders that go before the job's own."""
    with open(f"{folder}/{FILE}", "xb") as file:
        file.write(msgspec.json.encode(variables))


def activate(environment: dict[str, str], run: Run) -> dict[str, str]:
    """The job's variables, changed in place if it has an environment."""
    if not run.spec.environment_file:
        return environment
    # With getenv, these would be of the environment that the submitter was in
    for name in ("PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX"):
        environment.pop(name, None)
    environment.setdefault("PATH", DEFAULT_PATH)
    for name, value in _load(run).items():
        if not name.startswith(_OF_THE_POOL):
            own = environment.get(name) if name.endswith("PATH") else None
            environment[name] = f"{value}:{own}" if own else value
    return environment


def _load(run: Run) -> dict[str, str]:
    """It is read as the job's account, since that wrote it."""
    assert run.account
    what = "Cannot read the job's environment in this machine's cache"
    with failing_as(HoldCode.FailedToCreateProcess, what, Blame.UNSURE), run.account.acting():
        for entry in run.software:
            with contextlib.suppress(FileNotFoundError), open_regular(f"{entry.path}/{FILE}") as file:
                return msgspec.json.decode(file.read(MOST_BYTES), type=dict[str, str])
        raise FileNotFoundError(errno.ENOENT, "It has been deleted")
