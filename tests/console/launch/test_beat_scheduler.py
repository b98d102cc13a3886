"""The beat sweeps an empty pool less often."""

import time

import pytest
from django import db

from console.celery import app
from console.launch import beat_scheduler
from scheduler import tasks
from scheduler.models import AttachedPool
from tests.support.fake_pool import SLEEPER


@pytest.fixture
def sends(monkeypatch, clock, grid):
    """Whether the beat sends a task that comes due after so many seconds."""
    monkeypatch.setattr(beat_scheduler, "time", type("Time", (), {"monotonic": staticmethod(time.time)}))
    beat, sent = beat_scheduler.BeatScheduler(app), []
    monkeypatch.setattr(beat, "apply_async", lambda entry, **_: sent.append(entry.task))

    def after(seconds, task=tasks.sweep):
        clock.move(seconds)
        sent.clear()
        beat.apply_entry(beat.schedule[task.name])
        return sent == [task.name]

    assert after(0)
    return after


def test_an_empty_pool_is_swept_every_ten_seconds_and_sampled_as_ever(sends):
    assert [sends(2) for _ in range(10)] == [False, False, False, False, True] * 2
    assert sends(0, tasks.take_sample)


def test_a_pool_with_a_job_misses_no_sweep(sends, grid):
    grid.submit(SLEEPER + "hold = true\nqueue")
    assert sends(2) and sends(2)


def test_a_pool_with_another_attached_misses_no_sweep(sends):
    AttachedPool.objects.create(name="campus", collector="localhost")
    assert sends(2) and sends(2)


def test_the_beat_outlives_its_database(sends, monkeypatch):
    def fail():
        raise db.OperationalError("the server closed the connection")

    monkeypatch.setattr(beat_scheduler, "any_unfinished_submission", fail)
    monkeypatch.setattr(db.connection, "close", lambda: None)  # which would end the test's transaction
    assert sends(2)
