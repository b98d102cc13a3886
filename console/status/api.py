"""Checking the pool's records over REST."""

from ninja import Router

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Output
from scheduler.accounts import access
from scheduler.maintenance import invariants

router = Router(tags=["Pool"])


class Violations(Output):
    violations: list[str]


@router.get("/pool/violations", response=Violations)
def check_pool(request: ApiRequest) -> Violations:
    """For an admin: how the pool's records break its rules, as `caraway check-pool` reports it."""
    access.require_admin(request.user)
    return Violations(violations=invariants.violations())
