"""JSON through the C half of the json module. The other half imports `re`, which doubles a command's time."""

from __future__ import annotations

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Defaults:
    """The attributes that the C scanner reads from a JSONDecoder."""

    strict = True
    object_hook = None
    object_pairs_hook = None
    parse_int = int
    parse_float = float
    parse_constant = float


def loads(data: bytes) -> Any:
    """Raises ValueError for what is not JSON."""
    try:
        return _json.make_scanner(_Defaults)(data.decode(), 0)[0]  # type: ignore[arg-type]
    except (StopIteration, SystemError):  # how the scanner fails if json.decoder is not loaded
        raise ValueError("This is not JSON.") from None


def dumps(value: object) -> str:
    # As json.JSONEncoder.iterencode calls it: compact, ASCII only, and with no check for cycles
    encode = _json.make_encoder(None, list, _json.encode_basestring_ascii, None, ":", ",", False, False, True)
    return "".join(encode(value, 0))
