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
    made = Celery("caraway", loader=AppLoader, fixups=[], set_as_current=False)
    # Given by name, the settings or the loader would be imported with the current folder first on the path
    made.config_from_object(settings, namespace="CELERY")
    return made


# Before any task is touched, or Celery makes a default application that runs the user's celeryconfig.py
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
    tasks.take_sample: samples.SECONDS,
    tasks.count_waits: 10,
    tasks.sum_usage: 60,
    tasks.sweep_grid: 600,
    tasks.tidy: 600,
    tasks.prune_history: 60,
}
LONG_CYCLE_SECONDS, LONGEST_REST_SECONDS = 1, 5


def make_app() -> Celery:
    return _with_tasks(_bare_app())


def _with_tasks(made: Celery) -> Celery:
    made.conf.task_routes = {task.name: {"queue": queue} for queue, own in QUEUES.items() for task in own}
    made.conf.beat_schedule = {
        task.name: {"task": task.name, "schedule": seconds, "options": {"expires": seconds}}
        for task, seconds in SECONDS_BETWEEN.items()
    }
    return made


_task = threading.local()


@task_prerun.connect
def _before_task(**_: Any) -> None:
    close_old_connections()  # if it has broken
    clock_steps.catch_up()
    _task.began = time.monotonic()


@task_success.connect
def _note_its_time(sender: Task[..., Any], **_: Any) -> None:
    timings.note(sender.name, seconds := time.monotonic() - _task.began)
    if sender.name == tasks.negotiate.name and seconds > LONG_CYCLE_SECONDS:
        time.sleep(min(2 * seconds, LONGEST_REST_SECONDS))  # a large pool always has another cycle to run


_with_tasks(app)
