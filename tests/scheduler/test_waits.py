"""A wait ends on its topic, on a poll if the wake-up is lost, and at its deadline."""

import asyncio

from channels.layers import get_channel_layer

from console.live import requests
from scheduler import waits


def run(coroutine):
    async def in_time():
        async with asyncio.timeout(30):
            return await coroutine

    return asyncio.run(in_time())


def test_a_waiter_is_woken_by_its_topic_even_between_two_pauses():
    async def wait():
        with waits.Waiter("topic") as waiter:
            await waiter.pause(600)  # the subscription itself is the first wake-up
            await get_channel_layer().group_send("topic", {"type": "wake"})
            await waiter.pause(600)
            return list(waits._subscriptions)

    assert run(wait()) == ["topic"]
    assert not waits._subscriptions and not waits._waiters


def test_a_change_that_nobody_announces_is_found_by_a_poll():
    results = iter(["", "", "changed"])
    assert waits.finish(waits.until(lambda: next(results), 600, "topic"), key=None) == "changed"


def test_at_the_deadline_the_last_result_is_given():
    assert waits.finish(waits.until(list, 0.01, "topic"), key=None) == []


def test_a_request_stops_waiting_when_its_client_disconnects(monkeypatch):
    def view(environ, start_response):
        waits.finish(waits.until(lambda: False, 600, "topic"), key=None)

    async def receive():
        return {"type": "http.disconnect"}

    async def send(event):
        sent.append(event)

    sent = []
    scope = {"method": "GET", "path": "/", "query_string": b"", "http_version": "1.1", "headers": []}
    monkeypatch.setattr(requests, "_django", view)
    run(requests.ViewThreads(1)(scope, receive, send))
    assert sent == [] and not waits._waiters
