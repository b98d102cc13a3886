"""The addresses that delete files, and those of agents' transfers."""

from django.urls import include, path

from console.files import agent_api, pages

urlpatterns = [
    path("account/spool/clear/", pages.clear, name="spool-clear"),
    path("submissions/<int:id>/files/delete/", pages.delete_files, name="delete-files"),
    path("agent/", include(agent_api)),
]
