"""Facts about the pool as a whole."""

import socket

from ninja import Router

from caraway import __version__
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Output
from console.submissions.api import find_access_point
from scheduler.accounts import access
from scheduler.config import knobs
from scheduler.maintenance import invariants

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
    )


class Violations(Output):
    violations: list[str]


@router.get("/pool/violations", response=Violations)
def check_pool(request: ApiRequest) -> Violations:
    """For an admin: how the pool's records break its rules, as `caraway check-pool` reports it."""
    access.require_admin(request.user)
    return Violations(violations=invariants.violations())
