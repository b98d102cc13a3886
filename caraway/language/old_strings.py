r"""Converts between the two ways to escape strings in ClassAds.

People use HTCondor's "old" syntax, where only `\"` is an escape, so `regexp("a\.b", x)` and `"C:\temp"` mean
what they show. The ClassAd library, and so every stored ad, has C's escapes instead.
"""

from __future__ import annotations

_PLAIN_BACKSLASH = r'\\(?!"\s*+\S)'  # before the quote that ends the text, it escapes nothing


def from_old(text: str) -> str:
    """An expression as a user wrote it, in the library's syntax."""
    if "\\" not in text:
        return text
    import re  # the commands start faster without it

    return re.sub(_PLAIN_BACKSLASH, r"\\\\", text)


def to_old(text: str) -> str:
    """A stored expression as HTCondor shows it. Control characters keep their escapes."""
    return text.replace("\\\\", "\\")
