r"""Strings as people write and read them in HTCondor, where a backslash is just a backslash.

There only `\"` is an escape, so `regexp("a\.b", x)` and `"C:\temp"` mean what they show. The ClassAd library,
and so every stored ad, has C's escapes instead.
"""

from __future__ import annotations

import re

_PLAIN_BACKSLASH = re.compile(r'\\(?!"\s*+\S)')  # before the quote that ends the text, it escapes nothing


def from_old(text: str) -> str:
    """An expression as a user wrote it, in the library's syntax."""
    return _PLAIN_BACKSLASH.sub(r"\\\\", text) if "\\" in text else text


def to_old(text: str) -> str:
    """A stored expression as HTCondor shows it. Control characters keep their escapes."""
    return text.replace("\\\\", "\\")
