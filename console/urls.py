from django.urls import include, path

from console import admin
from console.api.root import api

urlpatterns = [
    path("", include("console.jobs.urls")),
    path("", include("console.accounts.urls")),
    path("", include("console.jobs.pages.fixes")),
    path("", include("console.status.pages")),
    path("", include("console.remote.pages")),
    path("sharing/", include("console.shares.urls")),
    path("api/v1/", api.urls),
    path("agent/", include("console.files.agent_api")),
    path("admin/", admin.site.urls),
]

handler400 = "console.common.error_pages.bad_request"
handler403 = "console.common.error_pages.forbidden"
handler404 = "console.common.error_pages.not_found"
handler500 = "console.common.error_pages.server_error"
