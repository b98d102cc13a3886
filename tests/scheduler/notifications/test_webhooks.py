import base64
import hmac
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.pools import until
from caraway.errors import BadInput
from scheduler import standby, tasks
from scheduler.models import Notification
from scheduler.notifications import delivery, webhooks
from tests.support.fake_pool import SLEEPER


@pytest.fixture
def hook(grid, receiver):
    grid.configure(f"WEBHOOK_ALLOWED_HOSTS = {receiver.host}")
    grid.join()
    return webhooks.set_webhook(grid.owner, receiver.url)


def run_to_its_end(grid, by=None):
    receipt = grid.submit(f"{SLEEPER}queue 2", name="tides", by=by)
    grid.negotiate()
    for proc in range(2):
        grid.finish(f"{receipt.cluster.id}.{proc}")


def test_a_signed_summary_is_posted_for_each_of_its_owners_submissions(grid, hook, receiver, after, outsider):
    run_to_its_end(grid)
    run_to_its_end(grid, by=outsider)
    after()
    ((path, headers, body),), (content,) = receiver.calls, receiver.contents()
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    signature = hmac.digest(base64.b64decode(hook.secret.removeprefix("whsec_")), signed, "sha256")
    assert (path, headers["webhook-signature"]) == (
        "/hook?room=1",
        f"v1,{base64.b64encode(signature).decode()}",
    )
    assert (content["type"], content["outcome"]) == ("submission.ended", "succeeded")
    assert (content["submission"]["name"], content["submission"]["totals"]["completed"]) == ("tides", 2)


def test_a_restored_copy_sends_nothing_until_an_admin_takes_over(grid, hook, receiver):
    run_to_its_end(grid)
    standby.begin("A copy from")
    tasks.send_notices()
    assert receiver.calls == []
    standby.end("root", release=False)
    tasks.send_notices()
    assert len(receiver.calls) == 1


def test_slow_webhooks_take_only_so_many_senders_at_once(monkeypatch):
    begun, answer = [], threading.Event()
    monkeypatch.setattr(delivery, "_send", lambda name, **_: begun.append(name) or answer.wait(60))
    owners = range(delivery.MAX_CONCURRENT_WEBHOOKS + 4)
    with ThreadPoolExecutor(len(owners)) as threads:
        calls = [threads.submit(delivery._call_webhook, owner) for owner in owners]
        until(
            lambda: len(begun) >= delivery.MAX_CONCURRENT_WEBHOOKS and all(call.running() for call in calls)
        )
        at_once = len(begun)
        answer.set()
    assert (at_once, len(begun)) == (delivery.MAX_CONCURRENT_WEBHOOKS, len(owners))


def test_a_call_is_repeated_under_one_id_and_no_redirect_is_followed(grid, hook, receiver, after):
    receiver.statuses = [307, 500]
    run_to_its_end(grid)
    after()
    assert Notification.objects.get().error == "It answered 307, and redirects are not followed."
    for pause in (5, 30, 86400):
        after(pause)
    assert [path for path, _, _ in receiver.calls] == ["/hook?room=1"] * 3
    assert len({headers["webhook-id"] for _, headers, _ in receiver.calls}) == 1
    assert Notification.objects.get().state == "delivered"


def test_a_host_that_is_no_longer_allowed_is_not_called(grid, hook, receiver, after):
    run_to_its_end(grid)
    grid.configure("WEBHOOK_ALLOWED_HOSTS =")
    after()
    assert (receiver.calls, "may not go to" in Notification.objects.get().error) == ([], True)


def test_a_notification_outlives_a_worker_that_dies_as_it_is_sent(grid, hook, receiver, after, monkeypatch):
    run_to_its_end(grid)
    with monkeypatch.context() as dying, pytest.raises(SystemExit):
        dying.setattr(webhooks, "call", lambda _: sys.exit())
        after()
    after(5)
    assert len(receiver.calls) == 1


@pytest.mark.parametrize("url", ["https://Chat.test/a", "http://a.lab.test", " http://ci.test:8080/?a=b "])
def test_an_address_on_an_allowed_host_is_saved(grid, url):
    grid.configure("WEBHOOK_ALLOWED_HOSTS = chat.test, *.LAB.test ci.test:8080")
    assert webhooks.set_webhook(grid.owner, url).url == url.strip()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        *(
            (f"https://{host}/", "may not go")
            for host in ("chat.test.other.test", "mylab.test", "chat.test:22")
        ),
        *(
            (url, "such as")
            for url in ("", "ftp://chat.test:443", "https://chat.test@other.test", "http://[")
        ),
        *((f"https://chat.test{rest}", "such as") for rest in ("/a b", "/\r\nX:y", ":99999", "/" * 2000)),
    ],
)
def test_any_other_address_is_refused_as_it_is_set(grid, url, cause):
    grid.configure("WEBHOOK_ALLOWED_HOSTS = chat.test, *.lab.test")
    with pytest.raises(BadInput, match=cause):
        webhooks.set_webhook(grid.owner, url)
    assert webhooks.of(grid.owner) is None


def test_it_is_set_tried_and_removed_over_rest(grid, receiver, after, api, api_as, outsider):
    assert "WEBHOOK_ALLOWED_HOSTS" in api.refused(400, "PUT", "/account/webhook", {"url": receiver.url})
    grid.configure(f"WEBHOOK_ALLOWED_HOSTS = {receiver.host}")
    assert api.ok("PUT", "/account/webhook", {"url": receiver.url})["secret"].startswith("whsec_")
    assert api.ok("GET", "/account/webhook") == {"url": receiver.url}
    api.ok("POST", "/account/webhook/test")
    api.refused(409, "POST", "/account/webhook/test")
    after()
    assert [content["type"] for content in receiver.contents()] == ["test"]
    assert [notification["state"] for notification in api.ok("GET", "/account/notices")["notices"]] == [
        "delivered"
    ]
    assert api_as(outsider).ok("GET", "/account/notices") == {"notices": []}
    api.ok("DELETE", "/account/webhook")
    api.refused(404, "GET", "/account/webhook")


def test_it_is_set_tried_and_removed_on_the_account_page(grid, hook, receiver, after, client):
    client.force_login(grid.owner)
    assert hook.secret not in client.get("/account/").text
    assert "may not go to other.test" in client.post("/account/webhook/", {"url": "http://other.test"}).text
    shown = client.post("/account/webhook/", {"url": receiver.url}).text
    assert webhooks.of(grid.owner).secret in shown
    receiver.statuses = [404]
    client.post("/account/webhook/?test")
    after()
    after(600)
    assert ("It answered 404." in client.get("/account/notices/").text, len(receiver.calls)) == (True, 1)
    client.delete("/account/webhook/")
    assert webhooks.of(grid.owner) is None
