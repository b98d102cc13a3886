"""The page on which an admin says that a restored copy is the pool now."""

from __future__ import annotations

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from console.common.admin.site import admin_of, site
from scheduler import standby
from scheduler.config import identity
from scheduler.operations import takeover


@site.page("take-over/", "take-over")
def take_over(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        release = request.POST.get("jobs") == "release"
        messages.success(request, takeover.take_over(admin_of(request), release))
        return redirect("admin:index")
    context = {
        "reason": standby.reason(),
        "meaning": standby.MEANING,
        "held": standby.held_jobs().count(),
        "pool_id": identity.pool_id(),
    }
    return site.render(request, "status/admin/take_over.html", "Take over", context)
