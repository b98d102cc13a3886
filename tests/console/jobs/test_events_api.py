"""The feed's contents in this process; its waiting on a real pool."""

import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil
from django.contrib.sessions.models import Session

from scheduler import waits
from scheduler.jobs import feed
from scheduler.models import Token
from tests.support.commands import HELD_JOB
from tests.support.fake_pool import SLEEPER


def everything(api, query=""):
    events, page = [], {"more": True, "next": None}
    while page["more"]:
        page = api.ok("GET", f"/events?{query}" + (f"&cursor={page['next']}" if page["next"] else ""))
        events += page["events"]
    return events, page["next"]


def test_a_reader_who_follows_the_cursor_sees_each_event_once(grid, api, monkeypatch):
    monkeypatch.setattr(feed, "WINDOW", 3)
    grid.submit(f"{SLEEPER}queue 4")
    for proc in range(4):
        grid.act("hold", f"1.{proc}")
    events, cursor = everything(api, "limit=2")
    assert [(e["kind"], e["job"]) for e in events] == [("submitted", None)] + [
        ("held", f"1.{n}") for n in range(4)
    ]
    assert api.ok("GET", f"/events?cursor={cursor}") == {"events": [], "next": cursor, "more": False}
    grid.act("release", "1.2")
    (event,) = api.ok("GET", f"/events?cursor={cursor}")["events"]
    assert (event["kind"], event["state"], event["actor"]) == ("released", "idle", "ada")


def test_users_get_their_own_events_and_operators_all(grid, api, api_as, outsider, operator):
    theirs = grid.submit(by=outsider).submission
    grid.submit()
    assert [event["cluster"] for event in everything(api)[0]] == [2]
    assert [event["cluster"] for event in everything(api_as(operator))[0]] == [1, 2]
    assert [event["cluster"] for event in everything(api_as(operator), f"submission={theirs.id}")[0]] == [1]
    api.refused(403, "GET", f"/events?submission={theirs.id}")


def test_now_skips_the_past_and_a_cursor_from_the_future_is_refused(grid, api):
    grid.submit()
    page = api.ok("GET", "/events?cursor=now")
    assert page["events"] == []
    api.refused(400, "GET", f"/events?cursor={int(page['next']) + 1}")


def open_stream(pool, query, token=None, **headers):
    headers["Authorization"] = f"Bearer {token or pool.token}"
    request = urllib.request.Request(f"{pool.url}/api/v1/events/stream?{query}", headers=headers)
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)


def next_event(stream):
    return next(json.loads(line[5:]) for line in stream if line.startswith(b"data:"))


def held_job(pool):
    _, made = pool.api("POST", "/submissions", {"description": f"{HELD_JOB}queue"})
    return made["id"], f"{made['cluster']}.0"


def test_a_stream_that_reconnects_misses_nothing_and_repeats_nothing(pool):
    submission, job = held_job(pool)
    with open_stream(pool, f"submission={submission}") as stream:
        assert next_event(stream)["kind"] == "submitted"
        pool.api("POST", f"/jobs/{job}/priority", {"set": 1})
        last = next_event(stream)
    pool.api("POST", f"/jobs/{job}/remove")
    with open_stream(pool, f"submission={submission}", **{"Last-Event-ID": str(last["id"])}) as stream:
        assert [last["kind"], next_event(stream)["kind"]] == ["edited", "removed"]


def test_a_token_that_is_revoked_during_a_read_gets_no_later_event(grid, api, monkeypatch):
    def read_late(*arguments, read=feed.read):
        Token.objects.filter(user=grid.owner).delete()
        grid.submit()
        return read(*arguments)

    monkeypatch.setattr(waits, "sleep", lambda _: monkeypatch.setattr(feed, "read", read_late))
    api.refused(401, "GET", "/events?wait=60")


def test_signing_out_ends_a_browsers_stream(grid, client):
    client.force_login(grid.owner)
    pieces = client.get("/api/v1/events/stream?seconds=60").streaming_content
    grid.submit()
    assert b"data:" not in next(pieces) and b"data:" in next(pieces)
    Session.objects.all().delete()
    grid.submit()
    assert list(pieces) == []


def test_revoking_a_token_ends_its_stream(pool):
    _, token = pool.api("POST", "/tokens", {"name": "watcher"})
    with open_stream(pool, "cursor=now", token["secret"]) as stream:
        pool.api("DELETE", f"/tokens/{token['id']}")
        held_job(pool)
        assert b"data:" not in stream.read()


def test_waiting_calls_hold_no_thread_and_end_when_there_is_news(pool):
    submission, job = held_job(pool)
    cursor = pool.api("GET", "/events?cursor=now")[1]["next"]
    before = psutil.Process(pool.pid).num_threads()
    streams = [open_stream(pool, "cursor=now") for _ in range(50)]
    assert psutil.Process(pool.pid).num_threads() < before + 10
    with ThreadPoolExecutor() as callers:
        poll = callers.submit(pool.api, "GET", f"/events?submission={submission}&cursor={cursor}&wait=100")
        wait = callers.submit(pool.api, "GET", f"/submissions/{submission}/wait")
        assert pool.api("GET", f"/submissions/{submission}/wait?timeout=0.3")[1]["finished_at"] is None
        assert not (poll.done() or wait.done())
        for stream in streams:
            stream.close()
        pool.api("POST", f"/jobs/{job}/remove")
        assert poll.result()[1]["events"][0]["kind"] == "removed"
        assert wait.result()[1]["totals"]["removed"] == 1
