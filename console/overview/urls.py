"""The addresses of the Overview page, of Needs attention and of the search."""

from django.urls import path

from console.overview.pages import attention, overview, search

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("attention/", attention.entries_of_kind, name="attention"),
    path("search/", search.search, name="search"),
]
