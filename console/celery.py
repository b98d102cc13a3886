"""The Celery application: which queue each task takes, and what the beat runs."""

from __future__ import annotations

from typing import Any

from celery import Celery
from celery.signals import task_prerun
from django.db import close_old_connections

from scheduler import samples, tasks

# Each queue has a worker of its own, so that no kind of work waits behind another.
QUEUES = {
    "negotiation": [tasks.negotiate],
    "sweeps": [tasks.sweep, tasks.take_sample],
    "dags": [tasks.advance_dags],
    "policy": [tasks.apply_policy],
    "background": [tasks.sum_usage, tasks.tidy],
}
SECONDS_BETWEEN = {
    tasks.sweep: tasks.SWEEP_SECONDS,
    tasks.take_sample: samples.SECONDS,
    tasks.sum_usage: 60,
    tasks.tidy: 600,
}


def make_app() -> Celery:
    # Celery's own support for Django would reconnect to the database for every task
    made = Celery("caraway", fixups=[], set_as_current=False)
    made.config_from_object("django.conf:settings", namespace="CELERY")
    made.conf.task_routes = {task.name: {"queue": queue} for queue, own in QUEUES.items() for task in own}
    made.conf.beat_schedule = {
        task.name: {"task": task.name, "schedule": seconds, "options": {"expires": seconds}}
        for task, seconds in SECONDS_BETWEEN.items()
    }
    return made


@task_prerun.connect
def _drop_broken_connection(**_: Any) -> None:
    close_old_connections()


app = make_app()
app.set_default()
