"""The addresses of the Overview page and of the search."""

from django.urls import path

from console.overview.pages import overview, search

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("search/", search.search, name="search"),
]
