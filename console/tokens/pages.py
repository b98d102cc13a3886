"""The API tokens card of the Account page."""

from __future__ import annotations

import time
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from console.live.pages import PageRequest
from console.tokens.forms import TokenForm
from scheduler.accounts import tokens


def tokens_context(request: PageRequest) -> dict[str, Any]:
    return {
        "tokens": tokens.tokens_of(request.user),
        "token_form": TokenForm(),
        "now": time.time(),
        "address": request.build_absolute_uri("/").rstrip("/"),
    }


@login_required
@require_POST
@never_cache
def make_token(request: PageRequest) -> HttpResponse:
    form = TokenForm(request.POST)
    if not form.is_valid():
        context = tokens_context(request) | {"token_form": form}
        return render(request, "tokens/_card.html", context, status=400)
    _, secret = tokens.make_token(request.user, **form.cleaned_data)
    return render(request, "tokens/_card.html", tokens_context(request) | {"secret": secret})


@login_required
@require_POST
def revoke_token(request: PageRequest, token_id: int) -> HttpResponse:
    tokens.revoke_token(request.user, token_id)
    return render(request, "tokens/_card.html", tokens_context(request))
