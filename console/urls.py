from django.contrib import admin
from django.urls import path

from console.api.root import api

urlpatterns = [
    path("api/v1/", api.urls),
    path("admin/", admin.site.urls),
]
