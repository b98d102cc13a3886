"""Keeps an app's pages from acting on the console, where a browser takes the two for one site.

Forms and sockets check the Origin too, but an admin's CARAWAY_TRUSTED_ORIGINS could let an app's through.
"""

from __future__ import annotations

from itertools import accumulate

from django.conf import settings
from django.http.request import split_domain_port

from console.app_proxy import cookies, origins
from console.app_proxy.replies import Reply
from console.live.asgi_types import Header, Scope, Send

# Of the path and the host name, for which a planted cookie is deleted
_MOST_FOLDERS = 4
_MOST_LABELS = 6


async def refuses(scope: Scope, send: Send) -> bool:
    """Answer a request to the console if an app sent it or has tampered with it, and say whether it did."""
    if origins.is_from_apps(scope):
        await Reply(scope, send).refuse(403, "An app's pages may not use the console.")
        return True
    if planted := _planted(scope):
        cause = (
            "Another page on this host had set a cookie of the console's. It is deleted: reload this page."
        )
        await Reply(scope, send).refuse(400, cause, _deletions(scope, planted))
        return True
    return False


def _planted(scope: Scope) -> list[bytes]:
    """A script cannot replace an HttpOnly cookie. But it can add a namesake, for another path or domain."""
    sent = list(cookies.sent_with(scope))
    for name in (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME):
        spellings = [cookie.text.partition(b"=")[0] for cookie in sent if cookie.name == name]
        if spellings not in ([], [name.encode()]):
            return list(dict.fromkeys(spellings))
    return []


def _deletions(scope: Scope, names: list[bytes]) -> list[Header]:
    """A request does not say which of the namesakes is ours, nor their paths. So all of them go."""
    folders = [b"/" + name for name in scope["raw_path"].split(b"/")[1:][:_MOST_FOLDERS]]
    paths = {b"/", *(path + end for path in accumulate(folders) for end in (b"", b"/"))}
    labels = split_domain_port(origins.header(scope, b"host"))[0].encode().split(b".")[-_MOST_LABELS:]
    domains = [b"", *(b"; Domain=" + b".".join(labels[start:]) for start in range(len(labels)))]
    secure = b"; Secure; HttpOnly" if origins.is_secure(scope) else b""
    return [
        (b"set-cookie", b"%s=; Max-Age=0; Path=%s%s%s" % (name, path, domain, secure))
        for name in names[:2]
        for path in sorted(paths)
        for domain in domains
        if b";" not in path
    ]
