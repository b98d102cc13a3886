"""The pool as a whole: its name and version, its history of samples, and what needs attention."""

import socket
import time
from typing import Any, Literal

from ninja import Router

from caraway import __version__
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Key, Limit, Moment, Next, Output, PoolName
from console.overview import attention
from console.overview.entries import Window
from scheduler.config import knobs
from scheduler.maintenance import samples
from scheduler.operations import entry
from scheduler.operations.submit import find_access_point
from scheduler.remote import sources

router = Router(tags=["Pool"])


class Pool(Output):
    name: str
    version: str
    user: str
    """Whose token this is."""
    role: str
    uid_domain: str
    file_system_domain: str | None
    """That of the machine named as `access_point`, if it is one."""
    allows_terminals: bool


class Sample(Output):
    """Each is a mean over the sample's time."""

    at: Moment
    idle: float
    running: float
    held: float
    cores: float
    cores_used: float


class Samples(Output):
    samples: list[Sample]


class Trouble(Output):
    title: str
    detail: str
    url: str
    """The path of the page that shows it."""
    kind: str
    more: int
    """For an entry that stands for the rest of its kind: how many those are. Otherwise 0."""


class Troubles(Output):
    troubles: list[Trouble]
    next: Next


@router.get("/pool", response=Pool)
def get_pool(request: ApiRequest, access_point: str = "") -> Pool:
    machine = find_access_point(access_point)
    return Pool(
        name=socket.gethostname(),
        version=__version__,
        user=request.user.username,
        role=request.user.role,
        uid_domain=knobs().text("UID_DOMAIN"),
        file_system_domain=machine.domain if machine else None,
        allows_terminals=not entry.Kind.TERMINAL.refusal(knobs()),
    )


@router.get("/pool/samples", response=Samples)
def list_samples(
    request: ApiRequest, span: Literal["hour", "day", "week", "month"] = "hour", pool: PoolName = ""
) -> dict[str, Any]:
    """Jobs and cores over time, the oldest first."""
    names = ("at", *samples.MEASURES)
    rows = samples.over(samples.SPANS[span], time.time(), sources.named(pool))
    return {"samples": [dict(zip(names, row, strict=True)) for row in rows]}


@router.get("/pool/attention", response=Troubles)
def list_troubles(
    request: ApiRequest, kind: str = "", limit: Limit = 50, cursor: Key = 0, pool: PoolName = ""
) -> dict[str, Any]:
    """Held jobs by cause, failures and lost machines: your own, or for an operator everyone's.

    It gives up to `limit` of each kind, and then an entry that counts the rest. With a `kind` it is paged.
    """
    source = sources.named(pool)
    if not kind:
        return {"troubles": attention.entries(request.user, source, limit), "next": None}
    window = Window(limit, cursor)
    found = attention.of_kind(kind, request.user, source, window)
    return {"troubles": found, "next": str(window.end) if window.more else None}
