"""What an agent is told about a run that is an app, such as JupyterLab."""

from __future__ import annotations

from enum import StrEnum

from msgspec import Struct

FOLDER = ".app"
"""In the scratch folder. It holds the app's socket, caches and temporary files, none of which come back."""
SOCKET = f"{FOLDER}/socket"


class Listens(StrEnum):
    SOCKET = "socket"
    PORT = "port"
    NOWHERE = "nowhere"  # it is used through a terminal


class App(Struct, kw_only=True):
    listens: Listens
    program: str = ""  # to be looked for on the machine. Empty: there is none, or the job brings it
    runs_in_home: bool = False
    port: int = 0  # the agent chooses it
