from django.urls import include, path

from console import admin
from console.api.root import api

urlpatterns = [
    path("", include("console.pages.urls")),
    path("", include("console.accounts.urls")),
    path("", include("console.pages.waiting")),
    path("", include("console.operations.views")),
    path("", include("console.grid.account")),
    path("sharing/", include("console.sharing.urls")),
    path("api/v1/", api.urls),
    path("agent/", include("console.transfers")),
    path("admin/", admin.site.urls),
]

handler400 = "console.pages.errors.bad_request"
handler403 = "console.pages.errors.forbidden"
handler404 = "console.pages.errors.not_found"
handler500 = "console.pages.errors.server_error"
