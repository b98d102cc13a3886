"""Shorthands for queueing sleeping jobs on the `grid` fixture, and for listing those that run."""

from scheduler.models import Job, State
from tests.support.fake_pool import SLEEPER


def submit(grid, count, *lines, **options):
    return grid.submit("\n".join([SLEEPER, *lines, f"queue {count}"]), **options)


def running():
    return [job.label for job in Job.objects.filter(state=State.RUNNING).order_by("id")]
