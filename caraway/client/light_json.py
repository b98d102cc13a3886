"""JSON from the C half of the json module. The other half imports `re`, which doubles a command's time."""

from __future__ import annotations

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Defaults:
    strict = True
    object_hook = object_pairs_hook = None
    parse_int, parse_float, parse_constant = int, float, float


def loads(data: bytes) -> Any:
    """Raises ValueError for what is not JSON."""
    try:
        return _json.make_scanner(_Defaults)(data.decode(), 0)[0]  # type: ignore[arg-type]
    except (StopIteration, SystemError):  # the scanner's ways to fail while json.decoder is not loaded
        raise ValueError("This is not JSON.") from None


def dumps(value: object) -> str:
    encode = _json.make_encoder(None, list, _json.encode_basestring_ascii, None, ":", ",", False, False, True)
    return "".join(encode(value, 0))
