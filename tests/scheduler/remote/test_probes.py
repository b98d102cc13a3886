"""The mirror, with a daemon that has stopped answering."""

from threading import Event, Thread, current_thread, main_thread
from types import SimpleNamespace

import pytest
from django.core.cache import cache

from benchmarks.pools import until
from scheduler import background, signals
from scheduler.models import AttachedPool, Schedd
from scheduler.remote.attached import credentials, mirror, probes
from scheduler.remote.errors import TransientError


def test_a_pool_that_has_timed_out_is_tried_again_without_holding_up_the_others(db, monkeypatch):
    calls, answer = [], Event()

    class Silent:
        def call(self, *_, **__):
            calls.append(current_thread() is main_thread())
            if not calls[-1]:
                answer.wait(60)
            raise TransientError(f"Time-out {len(calls)}.")

    def poll():
        if schedule := cache.get(key := mirror.schedule_key(pool, "collector")):
            schedule.due_at = 0
            cache.set(key, schedule)
        mirror.poll()
        return AttachedPool.objects.get().trouble

    monkeypatch.setattr(credentials, "client_of", lambda _: Silent())
    monkeypatch.setattr(background, "on_thread", lambda _, work: Thread(target=work).start())
    monkeypatch.setattr(signals, "wake_in", lambda *_: None)
    pool = AttachedPool.objects.create(name="campus", collector="cm.test:9618")
    assert [poll() for _ in range(3)] == ["Time-out 1."] * 3
    answer.set()
    until(lambda: poll() == "Time-out 2.")
    assert calls == [True, False]


def test_a_schedd_that_proves_slow_and_not_hung_is_given_the_full_time(monkeypatch):
    limits, clock = [], SimpleNamespace(now=0)

    class Slow:
        def call(self, name, seconds=20, *, schedd):
            limits.append(seconds)
            clock.now += min(seconds, 8)
            if seconds < 8:
                raise TransientError("Time-out.")
            return "Jobs = 3"

    monkeypatch.setattr(probes, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(credentials, "client_of", lambda _: Slow())
    monkeypatch.setattr(background, "on_thread", background.inline)
    schedd = Schedd(id=1, name="large")
    with pytest.raises(TransientError):
        probes.quick_call(schedd, Slow(), "query", 120)
    assert probes.result(AttachedPool(id=1), schedd) == ""
    assert probes.quick_call(schedd, Slow(), "query", 120) == "Jobs = 3"
    assert limits == [5, 20, 120]
