"""The addresses of the Interactive page."""

from django.urls import path

from console.interactive import pages

urlpatterns = [
    path("interactive/", pages.interactive, name="interactive"),
    path("interactive/<slug:name>/", pages.start, name="start-app"),
]
