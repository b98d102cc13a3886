"""The Celery application: which queue each task takes, and what the beat runs."""

from __future__ import annotations

import threading
import time
from typing import Any

from celery import Celery, Task
from celery.loaders.app import AppLoader
from celery.signals import task_prerun, task_success
from django.conf import settings
from django.db import close_old_connections

from scheduler import clock_steps, tasks
from scheduler.maintenance import samples, timings


def _bare_app() -> Celery:
    # Celery's own support for Django would reconnect to the database for every task
    celery = Celery("caraway", loader=AppLoader, fixups=[], set_as_current=False)
    # Pass objects, not names: Celery would import a name with the current folder first on sys.path
    celery.config_from_object(settings, namespace="CELERY")
    return celery


# This must come before any use of a task, or Celery makes a default application that runs celeryconfig.py
app = _bare_app()
app.set_default()

# Each queue has a worker of its own, so that no kind of work waits behind another.
QUEUES = {
    "negotiation": [tasks.negotiate],
    "dags": [tasks.advance_dags],
    "notices": [tasks.send_notices],
    "sweeps": [tasks.sweep, tasks.take_sample, tasks.count_waits],
    "policy": [tasks.apply_policy],
    "grid": [tasks.tend_grid, tasks.sweep_grid],
    "mirror": [tasks.mirror_pools],
    "background": [tasks.sum_usage, tasks.tidy, tasks.prune_history],
}
SECONDS_BETWEEN = {
    tasks.sweep: tasks.SWEEP_SECONDS,
    tasks.take_sample: samples.INTERVAL_SECONDS,
    tasks.count_waits: 10,
    tasks.sum_usage: 60,
    tasks.sweep_grid: 600,
    tasks.tidy: 600,
    tasks.prune_history: 60,
}
LONG_CYCLE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 5


def make_app() -> Celery:
    return _add_routes_and_schedule(_bare_app())


def _add_routes_and_schedule(celery: Celery) -> Celery:
    celery.conf.task_routes = {task.name: {"queue": queue} for queue, own in QUEUES.items() for task in own}
    celery.conf.beat_schedule = {
        task.name: {"task": task.name, "schedule": seconds, "options": {"expires": seconds}}
        for task, seconds in SECONDS_BETWEEN.items()
    }
    return celery


_task = threading.local()


@task_prerun.connect
def _before_task(**_: Any) -> None:
    close_old_connections()  # replaces a connection that has broken
    clock_steps.catch_up()
    _task.started_at = time.monotonic()


@task_success.connect
def _after_task(sender: Task[..., Any], **_: Any) -> None:
    seconds = time.monotonic() - _task.started_at
    timings.record_task(sender.name, seconds)
    if sender.name == tasks.negotiate.name and seconds > LONG_CYCLE_SECONDS:
        # A large pool always has another cycle to run, so pause to leave time for other work
        time.sleep(min(2 * seconds, LONGEST_PAUSE_SECONDS))


_add_routes_and_schedule(app)
