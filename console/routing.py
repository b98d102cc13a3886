"""What is served on the event loop: sockets, and the requests that wait. Django serves the rest."""

from typing import Any

from console.live import long_polls
from console.live.agents import agent_socket
from console.live.sockets import PageSocket

SOCKETS: dict[str, Any] = {r"^agent$": agent_socket, r"^live/": PageSocket.as_asgi()}
LONG_POLLS: dict[str, Any] = {r"^api/v1/(?:events|events/stream|submissions/\d+/wait)$": long_polls.serve}
