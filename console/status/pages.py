"""Probes for a load balancer, metrics for Prometheus, and the status page."""

from __future__ import annotations

from django import db
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from caraway import __version__
from caraway.errors import CarawayError
from console.common.rest.auth import QUERY
from console.common.rest.errors import error_response
from console.live.pages import Context, PageRequest, live_page
from console.status import external_services, findings
from console.status.metrics import PoolMetrics
from console.status.schema import lacks_migrations
from scheduler import signals
from scheduler.accounts import access
from scheduler.maintenance import timings, vitals
from scheduler.models import Histogram


def _plain(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{text}\n", "text/plain", status, headers={"Cache-Control": "no-store"})


@require_safe
def health(request: HttpRequest) -> HttpResponse:
    """Liveness. It does not use the database, since restarting this process would not fix that."""
    return _plain("alive")


@require_safe
def readiness(request: HttpRequest) -> HttpResponse:
    """Ready if the database is. Without Redis or workers, a web process still takes jobs and reports."""
    try:
        return _plain("the database needs `caraway migrate`", 503) if lacks_migrations() else _plain("ready")
    except db.Error:
        return _plain("the database does not answer", 503)


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        QUERY(request)
    except CarawayError as error:
        return error_response(error)
    return HttpResponse(generate_latest(PoolMetrics()), CONTENT_TYPE_LATEST)


@live_page("status/status.html", parts=["status/_status.html"], topics=[signals.MACHINES], shared=True)
def status(request: PageRequest) -> Context:
    tasks = [
        {"name": row.name.rpartition(".")[2], "row": row, "mean_ms": 1000 * row.seconds / row.count}
        for row in Histogram.objects.exclude(name=timings.WAITS).order_by("name")
    ]
    return {
        "findings": [*findings.of_running_pool(), *external_services.of_running_pool()],
        "detailed": access.operates(request.user),
        "processes": vitals.alive(),
        "tasks": tasks,
        "version": __version__,
    }
