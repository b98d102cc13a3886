"""The URLs among a job's files. A URL may hold a password or a signature, so show only `redacted` ones."""

from __future__ import annotations

import re

WEB_SCHEMES = {"http": "http", "https": "https", "dav": "http", "davs": "https"}
"""Each with the scheme that it stands for."""
S3_SCHEMES = ("s3", "gs")
BUILT_IN_SCHEMES = (*WEB_SCHEMES, *S3_SCHEMES, "file")
"""Those that every agent transfers with no plugin."""
METHODS = "HasFileTransferPluginMethods"
"""The machine's attribute that lists the schemes which it can transfer."""

_START = r"[A-Za-z][A-Za-z0-9+.-]{0,30}://"
# A password may hold a slash that its author did not escape, so `name:word/` is no host if an @ follows
_PARTS = (
    rf"(?s)(?P<start>{_START})"
    r"(?:(?P<user>[^/?#]*|[^/?#:\[]*:(?!\d*(?:[/?#]|$))[^@]*)@)?"
    r"(?P<place>[^?#]*)(?P<query>.*)"
)


def is_url(text: str) -> bool:
    return "://" in text and re.match(_START, text) is not None


def _parts(url: str) -> re.Match[str]:
    parts = re.fullmatch(_PARTS, url)
    assert parts
    return parts


def scheme_of(url: str) -> str:
    """In lower case, and without the token's name that `scitokens+https://` has."""
    return url.partition(":")[0].rpartition("+")[2].lower()


def token_name_of(url: str) -> str:
    return url.partition(":")[0].rpartition("+")[0]


def file_name(path: str) -> str:
    """The last part of a path, or of a URL's path. Empty if a URL has only a host."""
    if not is_url(path):
        return path.rpartition("/")[2]
    return _parts(path)["place"].partition("/")[2].rstrip("/").rpartition("/")[2]


def is_folder(url: str) -> bool:
    return _parts(url)["place"].endswith("/")


def below(url: str, path: str) -> str:
    """The URL of a path in the folder that the URL names. Its query, which may be a signature, stays last."""
    query = _parts(url)["query"]
    return f"{url.removesuffix(query).removesuffix('/')}/{path}{query}"


def redacted(path: str) -> str:
    """A URL without its user, password and query. Any other path is returned as it is."""
    if not is_url(path):
        return path
    parts = _parts(path)
    return parts["start"] + parts["place"] + ("?..." if parts["query"] else "")


def secrets_of(url: str) -> list[str]:
    """The pieces that `redacted` leaves out: its user and password, its query, and the values in those."""
    parts = _parts(url)
    user = parts["user"] or ""
    query = parts["query"][1:]
    values = [pair.partition("=")[2] for pair in query.split("&")]
    return [piece for piece in (user, user.partition(":")[2], query, *values) if piece]


def without_secrets(text: str) -> str:
    """The text with each URL in it redacted."""
    if "://" not in text:
        return text
    return re.sub(rf"""{_START}[^\s,"']*""", lambda url: redacted(url[0]), text)
