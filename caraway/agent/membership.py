"""Which pool the agent's journals belong to. Their run and event ids mean nothing in any other."""

import hashlib
import logging
from pathlib import Path

import msgspec

from caraway.errors import BadInput
from caraway.private_files import write_atomically

logger = logging.getLogger(__name__)


class _Joined(msgspec.Struct):
    pool: str = ""
    token_digest: str = ""


class Membership:
    """The last pool that welcomed the agent, and a digest of the token that it accepted."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._joined = msgspec.json.decode(path.read_bytes(), type=_Joined)
        except FileNotFoundError:
            self._joined = _Joined()
        except msgspec.DecodeError as error:
            raise BadInput(str(error), file=str(path)) from None

    @property
    def pool(self) -> str:
        return self._joined.pool

    def has_joined_with(self, token: str) -> bool:
        return self._joined.token_digest == _digest(token)

    def join(self, pool: str, token: str) -> None:
        joined = _Joined(pool, _digest(token))
        if joined == self._joined:
            return
        self._joined = joined
        try:
            write_atomically(self._path, msgspec.json.encode(joined))
        except OSError as error:
            logger.error("The pool's identity is kept in memory only: %s", error)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
