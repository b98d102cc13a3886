"""Django's mail settings, from CARAWAY_EMAIL_URL."""

from __future__ import annotations

from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

# It repeats nothing of the address, since any part of a malformed one may be the password
_MALFORMED = (
    "CARAWAY_EMAIL_URL must be like smtp+tls://user:password@mail.example.org:587. "
    "In the user name and the password, write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D."
)


def mail_settings(url: str) -> dict[str, Any]:
    """With an empty address no mail is sent. A password goes only over TLS, whatever the scheme."""
    try:
        found: dict[str, Any] = environ.Env.email_url_config(url or "dummymail://")
    except (ValueError, ImproperlyConfigured):
        raise ImproperlyConfigured(_MALFORMED) from None
    has_lost_its_user = "@" in url and found["EMAIL_HOST_USER"] is None
    if url.startswith("smtp") and (has_lost_its_user or not found["EMAIL_HOST"]):
        raise ImproperlyConfigured(_MALFORMED)
    if found["EMAIL_HOST_PASSWORD"] and not found.get("EMAIL_USE_SSL"):
        found["EMAIL_USE_TLS"] = True
    return found
