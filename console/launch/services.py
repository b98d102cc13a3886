"""The three kinds of server process: web, worker and beat. The embedded stack runs them as threads."""

from __future__ import annotations

import asyncio
import gc
import logging
import resource
import socket
import sys
import threading
from collections.abc import Callable
from functools import cache

import uvicorn
from celery.beat import Service
from django.conf import settings

from caraway.errors import CarawayError
from caraway.language.expression_guards.containment import CONTAINMENT
from console.celery import QUEUES, app, make_app
from console.launch.beat_scheduler import BeatScheduler
from scheduler.maintenance import guard, vitals

log = logging.getLogger(__name__)

LARGEST_MESSAGE = 64 << 20


def listen(host: str, port: int, flag: str = "--port") -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise CarawayError(
            f"Cannot listen on port {port} of {host} ({error}). Choose another with {flag}."
        ) from None


class _QuietServer(uvicorn.Server):
    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second, which is a seventh of an idle pool's work."""
        while not await self.on_tick(0):
            await asyncio.sleep(0.5)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await asyncio.to_thread(guard.record_last_progress)


@cache
def _contain_expressions() -> None:
    try:
        CONTAINMENT.start(settings.HOME.private / "evaluations")
    except OSError as error:  # a full disk must not keep the server from starting
        log.warning("An expression that kills this process will not be recognised: %s", error)


def web_server(apps_listener: socket.socket | None = None) -> uvicorn.Server:
    from console.asgi import application
    from console.launch.web_sockets import PatientWebSocket

    if apps_listener:
        settings.APPS_PORT = apps_listener.getsockname()[1]
    vitals.add_role(vitals.WEB)
    _contain_expressions()
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))  # each agent and page is a socket
    # Switch threads often, so that a short request does not wait for the GIL behind a long one
    sys.setswitchinterval(0.001)
    config = uvicorn.Config(
        application,
        interface="asgi3",
        ws=PatientWebSocket,
        ws_max_size=LARGEST_MESSAGE,
        ws_per_message_deflate=False,
        ws_ping_timeout=60,
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    return _QuietServer(config)


def run_worker(queue: str) -> None:
    """Run a Celery worker for one queue. Each needs its own application, which holds its list of queues."""
    vitals.add_role(queue)
    make_app().WorkController(
        queues=[queue],
        hostname=f"{queue}@{socket.gethostname()}",
        pool_cls="solo",
        concurrency=1,
        use_eventloop=False,  # Celery has one event loop for the whole process, and it is not thread-safe
        prefetch_multiplier=0,
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    ).start()


def beat() -> None:
    vitals.add_role(vitals.BEAT)
    # The schedule is fixed, so it is kept in memory and not in a file in the working directory
    Service(app, max_interval=60, scheduler_cls=BeatScheduler).start()


def start_thread(name: str, target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


def start_workers(queues: list[str] | None = None) -> list[threading.Thread]:
    _contain_expressions()
    return [start_thread(queue, run_worker, queue) for queue in queues or QUEUES]


def settle_memory() -> None:
    """Exempt the objects that start-up made from garbage collection, since they are never freed."""
    gc.collect()
    gc.freeze()
