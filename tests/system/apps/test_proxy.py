"""An app behind the apps' origin of a real pool: what passes, who gets in, and what puts them out."""

import hashlib
import json
import sys
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
import urllib3
from websockets.exceptions import ConnectionClosed, InvalidStatus

from benchmarks.pools import until
from tests.support import mirror_app
from tests.support.app_browser import CSRF_TOKEN, Browser

_SET_UP = """
import json
from django.test import Client
from scheduler.models import App, Token, User
for name, strips in (("mirror", False), ("rooted", True)):
    fields = dict(title=name, command={command!r}, strips_base_path=strips, memory_mb=128)
    App.objects.update_or_create(name=name, defaults=fields | dict(secret_header="X-Key: key $APP_SECRET"))
admin = User.objects.filter(is_superuser=True)[0]
owner = User.objects.update_or_create(
    username="app-owner", defaults=dict(unix_account=admin.unix_account, is_active=True, password="!")
)[0]
def session(user):
    client = Client()
    client.force_login(user)
    return client.session.session_key
sessions = [session(user) for user in (admin, owner, owner)]
print(json.dumps([Token.objects.issue(user=owner, name="apps")[1], *sessions]))
"""


@dataclass
class Site:
    pool: object
    token: str
    admins_session: str
    session: str
    spare_session: str

    def start(self, *apps):
        answers = [self.pool.api("POST", f"/apps/{app}/jobs", {"folder": "new"}, self.token) for app in apps]
        assert {status for status, _ in answers} == {201}, answers
        labels = [job["id"] for _, job in answers]
        until(
            lambda: {self.pool.api("GET", f"/app-jobs/{it}")[1]["state"] for it in labels} == {"ready"}, 120
        )
        return labels

    def browser_in(self, label, session=None):
        browser = Browser(self.pool, session or self.session)
        url, answer = browser.open(label)
        assert (url, answer.status) == (f"{browser.apps}/apps/{label}/", 200), answer.data
        return browser


@pytest.fixture(scope="module")
def site(shared_pool):
    """`mirror`, `rooted` and `spare` are running apps. The last test disables their owner."""
    command = f'exec {sys.executable} -P {mirror_app.__file__} "$APP_SOCKET"'
    printed = shared_pool.manage("shell", "-c", _SET_UP.format(command=command))
    site = Site(shared_pool, *json.loads(printed.splitlines()[-1]))
    site.mirror, site.rooted, site.spare = site.start("mirror", "rooted", "mirror")
    yield site
    shared_pool.run("condor_rm", "app-owner", check=False)
    until(lambda: not shared_pool.rows("condor_q", "app-owner", "-af", "ProcId"), 120)
    shared_pool.manage("shell", "-c", "App.objects.filter(name__in=['mirror', 'rooted']).delete()")
    shared_pool.check()


@pytest.fixture
def browser(site):
    return site.browser_in(site.mirror)


@pytest.fixture
def base(site):
    return f"/apps/{site.mirror}/"


def closing_of(websocket):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            websocket.recv(60)
    return closed.value.rcvd.code, closed.value.rcvd.reason


# What passes


def test_the_app_gets_the_request_and_its_secret_and_nothing_of_caraways(browser, base):
    browser.jars["apps.localhost"] |= {"sessionid": "1", "csrftoken": "2", "_xsrf": "3"}
    sent = {"Authorization": "Basic eDp5", "X-Caraway-Proxy-Secret": "4", "X-Key": "5", "Range": "bytes=6-"}
    seen = browser.send(f"{base}a%2Fb%20%C3%A9?q=%26", "PATCH", sent).json()
    assert (seen["method"], seen["target"]) == ("PATCH", f"{base}a%2Fb%20%C3%A9?q=%26")
    headers = seen["headers"]
    assert (headers["cookie"], headers["range"]) == ("_xsrf=3", "bytes=6-")
    assert headers["host"] == urlsplit(browser.apps).netloc
    assert headers["x-key"] == f"key {seen['secret']}"
    assert not {"authorization", "x-caraway-proxy-secret"} & headers.keys()


def test_a_page_gets_the_script_that_reports_its_use_and_a_users_file_does_not(browser, base):
    def ending(path, **more):
        headers = {"Accept": "text/html"} | more
        return browser.send(f"{base}{path}?content-type=text/html", headers=headers).data.rpartition(b"}")[2]

    address = f"{base}.caraway-presence"
    assert address.encode() in ending("lab")
    assert ending("files/plot.html") == ending("lab", Accept="*/*") == b""
    assert b"keydown" in browser.send(address).data
    assert browser.send(f"{address}?used=1", "POST").json()["warning"] == ""


def test_an_apps_answer_reaches_no_further_than_its_own_pages(browser, base):
    asked = (
        "set-cookie=sessionid=1&set-cookie=own=2;Path=/&x-accel-redirect=/api/&clear-site-data=*"
        "&service-worker-allowed=/&etag=7&cache-control=max-age=9&cross-origin-resource-policy=cross-origin"
    )
    headers = browser.send(f"{base}?{asked}").headers
    assert headers.getlist("Set-Cookie") == [f"own=2; Path={base}"]
    assert (headers["Service-Worker-Allowed"], headers["ETag"]) == (base, "7")
    assert headers["Content-Security-Policy"] == "frame-ancestors 'self'"
    assert headers["Cache-Control"] == "max-age=9, private"
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert not any(name in headers for name in ("X-Accel-Redirect", "Clear-Site-Data"))


def test_an_app_that_expects_the_root_gets_it_and_its_redirects_are_corrected(site):
    browser, base = site.browser_in(site.rooted), f"/apps/{site.rooted}/"
    assert browser.send(f"{base}x/y?z").json()["target"] == "/x/y?z"
    assert browser.send(f"{base}moved?location=/login").headers["Location"] == f"{base}login"
    assert browser.send(f"{base[:-1]}?a").headers["Location"] == f"{base}?a"


def test_requests_share_a_connection_to_the_app(browser, base):
    before = browser.send(base).json()["connections"]
    calls = [("HEAD", ""), ("GET", "unchanged")] * 5
    assert [browser.send(base + path, method).status for method, path in calls] == [200, 304] * 5
    assert browser.send(base).json()["connections"] - before <= 2  # a stalled test may outlast an idle one


@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_upload_arrives_whole(browser, base, is_chunked):
    body = mirror_app.PIECE * 5
    answer = browser.send(base, "PUT", body=iter([body]) if is_chunked else body, chunked=is_chunked)
    assert answer.json()["body"] == hashlib.sha256(body).hexdigest()


def test_an_app_may_refuse_an_upload_unread(browser, base):
    assert browser.send(f"{base}refuse", "PUT", body=mirror_app.PIECE * 5).status == 413


def test_a_download_waits_for_its_reader_and_arrives_whole(browser, base):
    answer = browser.send(f"{base}large", preload_content=False)
    counts = [0]

    def has_stalled():
        counts.append(browser.send(base).json()["pieces_sent"])
        return counts[-1] == counts[-2]

    until(has_stalled, 60, 0.2)
    assert counts[-1] < 48
    assert [answer.read(1 << 20) == mirror_app.PIECE for _ in range(64)] == [True] * 64
    assert answer.read() == b""


def test_an_answer_is_passed_on_as_it_comes_and_ends_when_the_browser_leaves(browser, base):
    answer = browser.send(f"{base}endless", preload_content=False)
    chunks = answer.read_chunked()
    assert next(chunks) == b"first\n"
    assert browser.send(base).json()["endless_answers"] == 1
    answer.close()
    until(lambda: browser.send(base).json()["endless_answers"] == 0)


def test_half_an_answer_does_not_pass_for_the_whole(browser, base):
    with pytest.raises(urllib3.exceptions.ProtocolError):
        browser.send(f"{base}half")


def test_a_websocket_passes_messages_its_subprotocol_and_each_sides_close(browser, base):
    with browser.socket(f"{base}ws?a=1", subprotocols=["one", "two"]) as websocket:
        seen = json.loads(websocket.recv(60))
        assert (websocket.subprotocol, seen["target"]) == ("two", f"{base}ws?a=1")
        assert "x-key" in seen["headers"] and "cookie" not in seen["headers"]
        for message in ("é", "", b"", mirror_app.PIECE * 3):
            websocket.send(message)
            assert websocket.recv(60) == message
        websocket.send("close")
        assert closing_of(websocket) == (4321, "as asked")
    with browser.socket(base) as websocket:
        websocket.close(4567)
    until(lambda: 4567 in browser.send(base).json()["closes"])
    with pytest.raises(InvalidStatus):
        browser.socket(f"{base}refuse")


# Who gets in


def test_neither_origin_serves_the_others_pages(site, browser, base):
    browser.jars["127.0.0.1"] |= browser.jars["apps.localhost"]
    browser.jars["apps.localhost"] |= browser.jars["127.0.0.1"]
    bearer = {"Authorization": f"Bearer {site.token}"}
    paths = ("/", "/sign-in/", "/api/v1/jobs", "/static/caraway.js")
    assert [browser.send(path, headers=bearer).status for path in paths] == [404] * 4
    assert browser.send(browser.console + base).status == 404
    with pytest.raises(InvalidStatus):
        browser.socket("/live/jobs/")


def test_only_the_owner_gets_in_and_only_through_the_console(site, base):
    admin = Browser(site.pool, site.admins_session)
    assert admin.open(site.mirror)[1].status == 403
    stranger = Browser(site.pool, site.session)
    stranger.jars["apps.localhost"] = {"sessionid": site.session, "caraway-apps": "é"}
    assert stranger.send(base, headers={"Authorization": f"Bearer {site.token}"}).status == 401
    with pytest.raises(InvalidStatus):
        stranger.socket(base)


def test_a_ticket_works_once_and_only_in_the_browser_that_asked_for_it(site):
    owner, other = Browser(site.pool, site.session), Browser(site.pool, site.admins_session)
    ticket, _ = owner.open(site.mirror, stop_at="/ticket")
    assert site.session not in ticket
    assert other.send(ticket).status == 403
    other.jars["apps.localhost"]["caraway-apps-nonce"] = "0" * 32
    assert other.send(ticket).status == 403
    assert [owner.send(ticket).status for _ in range(2)] == [303, 403]


def test_a_bookmark_of_another_app_leads_through_the_console_which_records_it(site, browser, base):
    bookmark = f"{browser.apps}/apps/{site.rooted}/deep?x=%26"
    assert browser.send(bookmark).status == 401
    url, answer = browser.visit(bookmark)
    assert (url, answer.json()["target"]) == (bookmark, "/deep?x=%26")
    assert browser.send(base).status == 200
    events = site.pool.api("GET", f"/jobs/{site.rooted}/events")[1]["events"]
    entries = [(it["actor"], it["reason"]) for it in events if it["kind"] == "entered"]
    assert entries == [("app-owner", "Opened the app")]


def test_a_page_of_another_origin_cannot_call_the_app(browser, base):
    for origin in ("null", "http://apps.localhost:1", browser.console):
        assert browser.send(base, "POST", {"Origin": origin}).status == 403
        with pytest.raises(InvalidStatus):
            browser.socket(base, origin=origin)
    assert browser.send(base, "POST", {"Origin": browser.apps}).status == 200


# What puts them out


def check_is_put_out(browser, label, action, status):
    base = f"/apps/{label}/"
    download = browser.send(f"{base}endless", preload_content=False)
    with browser.socket(base) as websocket:
        action()
        code, _ = closing_of(websocket)
    with pytest.raises(urllib3.exceptions.ProtocolError):
        download.read()
    assert browser.send(base).status == status
    return code


def test_signing_out_closes_the_app_in_that_browser_alone(site, browser, base):
    leaver = site.browser_in(site.mirror, site.spare_session)

    def sign_out():
        assert leaver.send(f"{leaver.console}/sign-out/", "POST", {"X-CSRFToken": CSRF_TOKEN}).status == 302

    assert check_is_put_out(leaver, site.mirror, sign_out, 401) == 4401
    assert urlsplit(leaver.visit(base)[0]).path == "/sign-in/"
    assert browser.send(base).status == 200


def test_ending_the_job_closes_the_app(site):
    browser = site.browser_in(site.spare)
    check_is_put_out(browser, site.spare, lambda: site.pool.run("condor_rm", site.spare), 409)


def test_disabling_the_owner_closes_the_app(site, browser):
    def disable():
        status, answer = site.pool.api("PATCH", "/users/app-owner", {"is_active": False})
        assert status == 200, answer

    assert check_is_put_out(browser, site.mirror, disable, 401) == 4401
