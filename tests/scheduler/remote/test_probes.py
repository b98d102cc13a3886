"""The mirror, with a collector that has stopped answering."""

from threading import Event, Thread, current_thread, main_thread

from django.core.cache import cache

from benchmarks.pools import until
from scheduler import background, signals
from scheduler.models import AttachedPool
from scheduler.remote.attached import call_worker, mirror
from scheduler.remote.backends.base import TransientError


def test_a_pool_that_has_timed_out_is_tried_again_without_holding_up_the_others(db, monkeypatch):
    calls, answer = [], Event()

    class Silent:
        def call(self, *_, **__):
            calls.append(current_thread() is main_thread())
            if not calls[-1]:
                answer.wait(60)
            raise TransientError(f"Time-out {len(calls)}.")

    def take_turn():
        if pace := cache.get(key := f"mirror:{pool.id}:collector"):
            pace.due_at = 0
            cache.set(key, pace)
        mirror.take()
        return AttachedPool.objects.get().trouble

    monkeypatch.setattr(call_worker, "link_of", lambda _: Silent())
    monkeypatch.setattr(background, "on_thread", lambda _, work: Thread(target=work).start())
    monkeypatch.setattr(signals, "wake_in", lambda *_: None)
    pool = AttachedPool.objects.create(name="campus", collector="cm.test:9618")
    assert [take_turn() for _ in range(3)] == ["Time-out 1."] * 3
    answer.set()
    until(lambda: take_turn() == "Time-out 2.")
    assert calls == [True, False]
