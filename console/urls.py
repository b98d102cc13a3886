"""Every address. Each feature lists its own in its urls.py."""

from django.urls import include, path

from console import admin
from console.api.root import api

urlpatterns = [
    path("", include("console.accounts.urls")),
    path("", include("console.app_proxy.urls")),
    path("", include("console.dags.urls")),
    path("", include("console.files.urls")),
    path("", include("console.interactive.urls")),
    path("", include("console.jobs.urls")),
    path("", include("console.machines.urls")),
    path("", include("console.notifications.urls")),
    path("", include("console.overview.urls")),
    path("", include("console.remote.urls")),
    path("", include("console.shares.urls")),
    path("", include("console.status.urls")),
    path("", include("console.submissions.urls")),
    path("", include("console.submit.urls")),
    path("", include("console.tokens.urls")),
    path("api/v1/", api.urls),
    path("admin/", admin.site.urls),
]

handler400 = "console.common.error_pages.bad_request"
handler403 = "console.common.error_pages.forbidden"
handler404 = "console.common.error_pages.not_found"
handler500 = "console.common.error_pages.server_error"
