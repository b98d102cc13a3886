"""Uvicorn's WebSockets, except that back-pressure in a stream into a job does not pass for a lost client."""

from uvicorn._types import ASGIReceiveEvent
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from console.app_proxy.origins import is_for_apps

_JOB_SOCKETS = "/api/v1/jobs/"


class PatientWebSocket(WebSocketsSansIOProtocol):
    """A ping and its pong queue behind the data, so neither arrives while a reader is stalled."""

    _was_heard = False  # since the last ping

    def data_received(self, data: bytes) -> None:
        self._was_heard = True
        super().data_received(data)

    async def receive(self) -> ASGIReceiveEvent:
        message = await super().receive()
        self._was_heard = True  # until now the socket may not have been read
        return message

    def send_keepalive_ping(self) -> None:
        self._was_heard = False
        super().send_keepalive_ping()

    def keepalive_timeout(self) -> None:
        if self._may_be_stalled():
            self.pong_timer = None
            self.send_keepalive_ping()
        else:
            super().keepalive_timeout()

    def _may_be_stalled(self) -> bool:
        """A port's or an app's socket cannot resume, so only TCP finds that its client has gone."""
        path = self.scope["path"]
        if is_for_apps(self.scope):
            return True
        return path.startswith(_JOB_SOCKETS) and (
            path.endswith("/port") or self._was_heard or self.read_paused
        )
