"""Facts about the pool as a whole."""

import socket

from ninja import Router

from console.api.auth import ApiRequest
from console.api.wire import Output
from scheduler import __version__
from scheduler.configuration import knobs

router = Router(tags=["Pool"])


class Pool(Output):
    name: str
    version: str
    user: str
    """Whose token this is."""
    role: str
    uid_domain: str


@router.get("/pool", response=Pool)
def get_pool(request: ApiRequest) -> Pool:
    return Pool(
        name=socket.gethostname(),
        version=__version__,
        user=request.user.username,
        role=request.user.role,
        uid_domain=knobs().text("UID_DOMAIN"),
    )
