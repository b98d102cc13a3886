"""Which URL each of a job's outputs goes to."""

from __future__ import annotations

import posixpath
from urllib.parse import quote

from caraway.language import urls
from caraway.protocol import UrlTransfer
from caraway.transfer.writer import remapped


def url_for(plan: UrlTransfer, name: str) -> str | None:
    """The URL for an output, or None if it comes back as a file.

    A remap to a relative path renames a file within `output_destination`. One that leads out of it does not.
    """
    head = name
    while head and not plan.remaps.get(head):
        head = posixpath.dirname(head)
    target = plan.remaps.get(head, "")
    if urls.is_url(target):
        kept_from = posixpath.dirname(head) if urls.is_folder(target) else head
        rest = name.removeprefix(kept_from).lstrip("/")
        return _below(target, rest) if rest else target
    path = posixpath.normpath(remapped(name, plan.remaps))
    if not plan.destination or path.startswith(("/", "../")):
        return None
    return _below(plan.destination, path)


def _below(url: str, path: str) -> str:
    """The URL of a path in a folder. An S3 key, and the path in a plugin's URL, are taken as they stand."""
    is_escaped = urls.scheme_of(url) in (*urls.WEB_SCHEMES, "file")
    return urls.below(url, quote(path, errors="surrogateescape") if is_escaped else path)
