"""The routes of WebSockets. Those of requests are in urls.py."""

from typing import Any

from console.live.agents import agent_socket
from console.live.sockets import PageSocket

SOCKETS: dict[str, Any] = {r"^agent$": agent_socket, r"^live/": PageSocket.as_asgi()}
