"""The pool's REST API, as the commands call it. Refusals are raised as the errors of `caraway.errors`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from caraway.client import light_json
from caraway.client.transport import ALLOW_HTTP, Address, PoolUnreachable, Response, exchange
from caraway.errors import BadInput, CarawayError, Conflict, NotAllowed, NotFound

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ERROR_BY_STATUS = {401: NotAllowed, 403: NotAllowed, 404: NotFound, 409: Conflict}


def error_of(status: int, cause: str, line: int | None = None, file: str | None = None) -> CarawayError:
    if status in _ERROR_BY_STATUS:
        return _ERROR_BY_STATUS[status](cause)
    return PoolUnreachable(cause) if status >= 500 else BadInput(cause, line, file)


def login_file() -> str:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(folder, "caraway", "login.json")


def access_point() -> str:
    """The name of the machine whose agent can reach this user's files: by default, this one."""
    return os.environ.get("CARAWAY_ACCESS_POINT", os.uname().nodename)


def quoted(text: str) -> str:
    """The text, percent-encoded as one part of a URL's path or query."""
    return "".join(
        chr(byte) if byte < 128 and chr(byte).isalnum() else f"%{byte:02X}" for byte in os.fsencode(text)
    )


def connect() -> Client:
    """A client for the pool that the environment names, or else the one that `caraway login` saved."""
    url = os.environ.get("CARAWAY_URL", "").rstrip("/")
    token = os.environ.get("CARAWAY_TOKEN", "")
    if url and token:
        return Client(url, token)
    try:
        with open(login_file(), "rb") as file:
            saved = light_json.loads(file.read())
        if url in ("", saved["url"]):  # a token goes only to the pool that gave it out
            return Client(saved["url"], token or saved["token"], saved.get("allow_http", False))
    except FileNotFoundError:
        pass
    except (ValueError, KeyError, TypeError):
        raise BadInput(f"{login_file()} is damaged. Run `caraway login URL` again.") from None
    raise NotAllowed(
        f"You are not signed in to {url or 'a pool'}. Run `caraway login {url or 'URL'}`, "
        "or source the env.sh that `caraway up` wrote."
    )


class Client:
    """Calls one pool's API with one token. Paths are given without the leading /api/v1."""

    def __init__(self, url: str, token: str, allow_http: bool = False) -> None:
        self.address = Address(url)
        self.authorization = f"Bearer {token.strip()}"
        self._pool: Any = None
        allowed = os.environ.get(ALLOW_HTTP, "").rstrip("/")
        self.address.require_privacy(allow_http or allowed == self.address.url)

    @property
    def pool(self) -> Any:
        """The pool's name, who the token's user is there, and whether this machine is an access point."""
        self._pool = self._pool or self.get(f"/pool?access_point={quoted(access_point())}")
        return self._pool

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def post(self, path: str, body: Mapping[str, object]) -> Any:
        return self.call("POST", path, body)

    def call(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Any:
        """Send a JSON request, and return the decoded answer."""
        data = b"" if body is None else light_json.dumps(body).encode()
        answer = self.open(method, path, [data], len(data), "application/json").read()
        try:
            return light_json.loads(answer or b"null")
        except ValueError:
            raise PoolUnreachable(f"What answers at {self.address.url} is not a Caraway pool.") from None

    def open(
        self,
        method: str,
        path: str,
        body: Iterable[bytes] = (),
        length: int = 0,
        content_type: str = "application/octet-stream",
    ) -> Response:
        """Stream a request of the given length, and return the successful answer with its body unread."""
        headers = {
            "Authorization": self.authorization,
            "Content-Type": content_type,
            "Content-Length": str(length),
        }
        response = exchange(self.address, method, f"/api/v1{path}", headers, body)
        if response.status >= 300:
            raise self._error_for(response)
        return response

    def rows(self, path: str, query: Mapping[str, object], limit: int | None = None) -> Iterator[list[Any]]:
        """Every row of a paged query, up to the limit."""
        cursor = None
        while limit is None or limit > 0:
            paging = {name: value for name, value in (("limit", limit), ("cursor", cursor)) if value}
            page = self.post(path, {**query, **paging})
            yield from page["rows"][:limit]
            if not (cursor := page.get("next")):
                return
            limit = None if limit is None else limit - len(page["rows"])

    def _error_for(self, response: Response) -> CarawayError:
        """The error to raise for an unsuccessful answer."""
        try:
            answer = light_json.loads(response.read())
            cause = answer["error"]
        except (ValueError, KeyError, TypeError):
            moved = (
                f", and points to {response.headers['location']}" if "location" in response.headers else ""
            )
            return PoolUnreachable(
                f"The pool at {self.address.url} answered with status {response.status}{moved}."
            )
        return error_of(response.status, cause, answer.get("line"), answer.get("file"))
