"""The variables that put a job in its environment. They are worked out once, and stored with it."""

import os
from collections.abc import Iterable

import msgspec

from caraway.agent.software.cache import Entry
from caraway.protocol import DEFAULT_PATH

FILE = "activation.json"
_OF_THE_POOL = ("_CONDOR_", "CUDA_VISIBLE_DEVICES")  # which no environment may change


def save(folder: str, variables: dict[str, str]) -> None:
    """PATH, and any other variable whose name ends so, has only the folders that go before the job's own."""
    with open(f"{folder}/{FILE}", "xb") as file:
        file.write(msgspec.json.encode(variables))


def activate(environment: dict[str, str], software: Iterable[Entry]) -> dict[str, str]:
    """A job's variables, changed in place if an environment is among its software."""
    for entry in software:
        path = f"{entry.path}/{FILE}"
        if not os.path.exists(path):
            continue
        # With getenv, these would be of the environment that the submitter was in
        for name in ("PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX"):
            environment.pop(name, None)
        environment.setdefault("PATH", DEFAULT_PATH)
        with open(path, "rb") as file:
            variables = msgspec.json.decode(file.read(), type=dict[str, str])
        for name, value in variables.items():
            if name.startswith(_OF_THE_POOL):
                continue
            own = environment.get(name) if name.endswith("PATH") else None
            environment[name] = f"{value}:{own}" if own else value
    return environment
