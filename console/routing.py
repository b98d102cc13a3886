"""The routes of WebSockets. Those of requests are in urls.py."""

from typing import Any

from console.jobs.pages.output_socket import OutputSocket
from console.live.agent_streams import agent_streams_socket
from console.live.agents import agent_socket
from console.live.job_sockets import job_socket
from console.live.sockets import PageSocket

SOCKETS: dict[str, Any] = {
    r"^agent$": agent_socket,
    r"^agent/streams$": agent_streams_socket,
    r"^api/v1/jobs/(?P<job>[^/]+)/(?P<kind>[a-z]+)$": job_socket,
    r"^live/jobs/(?P<label>[0-9]+\.[0-9]+)/(?P<name>stdout|stderr)/$": OutputSocket.as_asgi(),
    r"^live/": PageSocket.as_asgi(),
}
