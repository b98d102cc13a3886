from django.urls import path

from console.shares import pages, reports

urlpatterns = [
    path("", pages.groups, name="sharing"),
    path("users/", pages.users, name="sharing-users"),
    path("limits/", pages.limits, name="sharing-limits"),
    path("cycles/", pages.cycles, name="sharing-cycles"),
    path("usage/", reports.usage_page, name="sharing-usage"),
    path("usage.csv", reports.usage_csv, name="sharing-usage-csv"),
]
