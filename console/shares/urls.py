from django.urls import path

from console.sharing import reports, views

urlpatterns = [
    path("", views.groups, name="sharing"),
    path("users/", views.users, name="sharing-users"),
    path("limits/", views.limits, name="sharing-limits"),
    path("cycles/", views.cycles, name="sharing-cycles"),
    path("usage/", reports.usage_page, name="sharing-usage"),
    path("usage.csv", reports.usage_csv, name="sharing-usage-csv"),
]
