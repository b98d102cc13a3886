"""Reading the ads that a transfer plugin writes.

The ClassAd library is not used, since it is large, and a job's own plugin could write an ad that crashes it.
"""

import re
from collections.abc import Iterator

from caraway.language.values import Value, constant

PluginAd = dict[str, Value]
"""By lower-case name. A value that is no plain constant is an Expr."""

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[^"\[\]{};\n]+|.', re.DOTALL)


def parse_ads(text: str) -> list[PluginAd]:
    """Ads in brackets, or else with a line for each attribute and an empty line between two."""
    text = text.replace("\0", " ").strip()
    if not text.startswith("["):
        return [_ad(block.splitlines()) for block in re.split(r"\n\s*\n", text) if block]
    return list(map(_ad, _bracketed(text)))


def _bracketed(text: str) -> Iterator[list[str]]:
    """Yield the attributes of each ad, as `name = value`."""
    depth = 0
    attributes: list[list[str]] = [[]]
    for token in _TOKEN.findall(text):
        depth -= token in ("]", "}") and depth > 0
        if depth == 0 and token == "]":
            yield ["".join(tokens) for tokens in attributes]
            attributes = [[]]
        elif depth == 1 and token == ";":
            attributes.append([])
        elif depth:
            attributes[-1].append(token)
        depth += token in ("[", "{")


def _ad(attributes: list[str]) -> PluginAd:
    pairs = (attribute.partition("=") for attribute in attributes)
    return {name.strip().lower(): _value(text.strip().removesuffix(";")) for name, _, text in pairs if text}


def _value(text: str) -> Value:
    """`constant` leaves the rare escapes, in which HTCondor's library writes all that is not ASCII."""
    value = constant(text)
    if isinstance(value, str) or not re.fullmatch(r'"(?:[^"\\]|\\.)*+"', text, re.DOTALL):
        return value
    escaped = re.sub(r"""\\(?![0-7abfnrtv"'\\])|(\\\\)""", r"\\\\", text[1:-1]).encode()
    return escaped.decode("unicode_escape").encode("latin-1", "replace").decode(errors="replace")
