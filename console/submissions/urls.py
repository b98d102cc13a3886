"""The addresses of the pages of submissions."""

from django.urls import path

from console.submissions import pages

urlpatterns = [
    path("submissions/", pages.submissions, name="submissions"),
    path("submissions/<int:id>/", pages.submission, name="submission"),
    path("submissions/<int:id>/dismiss/", pages.dismiss_failures, name="dismiss-failures"),
]
