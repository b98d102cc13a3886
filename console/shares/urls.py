"""The addresses of the Fair share pages."""

from django.urls import path

from console.shares.pages import standings, usage

urlpatterns = [
    path("sharing/", standings.groups, name="sharing"),
    path("sharing/users/", standings.users, name="sharing-users"),
    path("sharing/limits/", standings.limits, name="sharing-limits"),
    path("sharing/cycles/", standings.cycles, name="sharing-cycles"),
    path("sharing/usage/", usage.usage_page, name="sharing-usage"),
    path("sharing/usage.csv", usage.usage_csv, name="sharing-usage-csv"),
]
