"""What is served on the event loop: sockets, and the requests that wait. Django serves the rest, on threads."""

from typing import Any

from django.urls import path

from console.live.agents import agent_socket

SOCKETS: list[Any] = [
    path("agent", agent_socket),  # type: ignore[arg-type]
]
WAITING: list[Any] = []
