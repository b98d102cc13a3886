"""The three arguments of an ASGI application, and a header as it has them."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

Header = tuple[bytes, bytes]
Scope = Mapping[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
