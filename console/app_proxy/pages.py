"""The console's part in opening an app: it lets the owner in, and sends them to the apps' origin."""

from __future__ import annotations

import time
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from caraway.errors import BadInput
from console.app_proxy import admission, origins, passes
from console.live.pages import PageRequest
from scheduler.operations import entry

LONGEST_PATH = 2000


@login_required
@require_GET
@never_cache
def open_app(request: PageRequest, label: str) -> HttpResponse:
    """A browser comes here twice: first to be sent for a nonce, and then with it. See passes.py."""
    if request.session.modified:  # a proxy has signed the user in by this very request
        request.session.save()
    session_key = request.session.session_key or ""
    credential = entry.Credential(request.user.id, session_key=session_key)
    admitted, endpoint = admission.admit(credential, label)
    scheme, host = request.scheme or "http", request.get_host()
    console = origins.origin(scheme, host)
    apps_origin = origins.for_console(scheme, host)
    path = request.GET.get("path", "")
    if not path.startswith(endpoint.base_path) or len(path) > LONGEST_PATH:
        path = endpoint.base_path

    nonce = request.GET.get("nonce")
    if nonce is None:
        step, sealed = origins.GREETING_PATH, passes.seal(passes.Greeting(console, label, path))
    elif passes.NONCE_FORM.fullmatch(nonce):
        entry.enter(credential, label, entry.Kind.APP, "Opened the app", visit="app")
        grants = passes.Pass(request.user.id, session_key, (admitted.run_id,), console)
        step, sealed = origins.TICKET_PATH, passes.seal(passes.Ticket(grants, nonce, path, time.time()))
    else:
        raise BadInput("This link is damaged. Open the app from the Interactive page.")

    address = f"{apps_origin}{step}?{urlencode({'t': sealed})}"
    response = render(
        request, "app_proxy/opening.html", {"label": label, "origin": apps_origin, "next": address}
    )
    # Not a redirect: after a form, such as the sign-in's, the content policy allows none to another origin
    response["Refresh"] = f"0; url={address}"
    return response
