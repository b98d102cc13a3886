from django.urls import path

from console.shares.pages import standings, usage

urlpatterns = [
    path("", standings.groups, name="sharing"),
    path("users/", standings.users, name="sharing-users"),
    path("limits/", standings.limits, name="sharing-limits"),
    path("cycles/", standings.cycles, name="sharing-cycles"),
    path("usage/", usage.usage_page, name="sharing-usage"),
    path("usage.csv", usage.usage_csv, name="sharing-usage-csv"),
]
