"""The addresses of the Notifications card."""

from django.urls import path

from console.notifications import pages

urlpatterns = [
    path("account/webhook/", pages.webhook, name="webhook"),
    path("account/notices/", pages.recent, name="recent-notices"),
]
