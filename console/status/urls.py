"""The addresses of the probes, the metrics and the Status page."""

from django.urls import path

from console.status import pages

urlpatterns = [
    path("healthz", pages.health, name="health"),
    path("readyz", pages.readiness, name="readiness"),
    path("metrics", pages.metrics, name="metrics"),
    path("status/", pages.status, name="status"),
]
