"""The doctor's check of the address from which apps are served."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import urlsplit

import urllib3
from django.conf import settings

from console.app_proxy.origins import PROBE_PATH
from console.status.findings import Finding


def check() -> Iterator[Finding]:
    """These are warnings, since batch jobs and terminals do not need the address."""
    url = settings.APPS_URL
    try:
        status = urllib3.request("GET", url + PROBE_PATH, timeout=5, retries=False).status
    except urllib3.exceptions.SSLError as error:
        remedy = "Give the proxy a certificate for that name. For a private authority, set SSL_CERT_FILE."
        yield Finding(f"No app can be opened, since TLS fails at {url}: {error}", remedy, serious=False)
    except urllib3.exceptions.HTTPError:
        remedy = "Serve it as deploy/nginx/caraway.conf does and open its port, or correct CARAWAY_APPS_URL."
        yield Finding(f"No app can be opened, since {url} does not answer.", remedy, serious=False)
    else:
        if status != 200:
            remedy = "Have the proxy pass on the Host header with its port, and X-Forwarded-Proto."
            yield Finding(f"No app can be opened, since {url} answers {status}.", remedy, serious=False)
    if settings.PROXY_USER_HEADER and urlsplit(url).hostname == urlsplit(settings.PUBLIC_URL).hostname:
        problem = "Apps share the console's host name, so they are sent any cookie of the proxy's sign-in."
        yield Finding(problem, "Give them a host name of their own, in CARAWAY_APPS_URL.", serious=False)
