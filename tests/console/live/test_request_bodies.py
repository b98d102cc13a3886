"""Large and slow bodies, sent to the application that a web process serves."""

import asyncio

import pytest
from django.conf import settings
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart

from console import asgi
from console.live import request_bodies
from scheduler.models import Token, User
from scheduler.submit import uploads

CSRF = "a" * 32
FORM = "application/x-www-form-urlencoded"
LARGE = "x" * (settings.SMALL_BODY_BYTES + 1)


@pytest.fixture(autouse=True)
def no_lasting_connections(transactional_db, monkeypatch):
    """The application's threads outlive the test database."""
    monkeypatch.setitem(asgi.db.connection.settings_dict, "CONN_MAX_AGE", 0)


class Call:
    """Its body comes in two halves, and with `stalls` the second never does."""

    def __init__(self, method, path, body=b"", kind=FORM, session="", stalls=False, **headers):
        headers |= {"host": "localhost", "content-type": kind, "content-length": str(len(body))}
        headers["cookie"] = f"csrftoken={CSRF}; sessionid={session}"
        self.scope = {"type": "http", "http_version": "1.1", "method": method, "path": path}
        self.scope |= {"query_string": b"", "headers": [(k.encode(), v.encode()) for k, v in headers.items()]}
        self.events, self.was_read, self.status = asyncio.Queue(), asyncio.Event(), None
        half = len(body) // 2
        self.events.put_nowait({"type": "http.request", "body": body[:half], "more_body": True})
        if not stalls:
            self.events.put_nowait({"type": "http.request", "body": body[half:]})

    async def receive(self):
        self.was_read.set()
        return await self.events.get()

    async def send(self, event):
        self.status = event.get("status", self.status)

    async def answer(self):
        async with asyncio.timeout(30):
            await asgi.application(self.scope, self.receive, self.send)
        return self.status

    def hang_up(self):
        self.events.put_nowait({"type": "http.disconnect"})


def status_of(call):
    return asyncio.run(call.answer())


def in_chunks(call):
    others = [header for header in call.scope["headers"] if header[0] != b"content-length"]
    call.scope["headers"] = [*others, (b"transfer-encoding", b"chunked")]
    return call


def multipart(**fields):
    return encode_multipart(BOUNDARY, fields | {"csrfmiddlewaretoken": CSRF}), MULTIPART_CONTENT


@pytest.fixture
def session(client, owner):
    client.force_login(owner)
    return client.cookies["sessionid"].value


@pytest.mark.parametrize("path", ["/sign-in/", "/admin/import/", "/api/v1/docs", "/api/v1/submissions"])
@pytest.mark.parametrize("kind", [FORM, MULTIPART_CONTENT])
def test_a_strangers_large_body_is_refused_unread(path, kind):
    call = Call("POST", path, multipart(filler=LARGE)[0], kind, session="madeupmadeup")
    assert (status_of(call) in (400, 401), call.was_read.is_set()) == (True, False)


def test_a_stranger_can_send_the_sign_in_form():
    User.objects.create_user("grace", password="ice cores 77")
    assert status_of(Call("POST", "/sign-in/", *multipart(username="grace", password="ice cores 77"))) == 302


@pytest.mark.parametrize("large", [False, True], ids=["small, from a stranger", "large, from a user"])
def test_half_sent_forms_hold_no_page_thread(session, large):
    body, session = (LARGE.encode(), session) if large else (b"username=ada", "")

    async def health_meanwhile():
        calls = [Call("POST", "/sign-in/", body, session=session, stalls=True) for _ in range(8)]
        answers = asyncio.gather(*(call.answer() for call in calls))
        try:
            for call in calls:
                async with asyncio.timeout(30):
                    await call.was_read.wait()
            return await Call("GET", "/healthz").answer()
        finally:
            for call in calls:
                call.hang_up()
            await answers

    assert asyncio.run(health_meanwhile()) == 200


def test_a_sender_whose_large_bodies_stall_leaves_threads_for_the_others(session, outsider):
    upload, secret = uploads.begin(outsider), Token.objects.issue(user=outsider, name="script")[1]
    path = f"/api/v1/uploads/{upload.id}/files/a"

    async def upload_meanwhile():
        calls = [Call("POST", "/sign-in/", LARGE.encode(), session=session, stalls=True) for _ in range(60)]
        answers = asyncio.gather(*(call.answer() for call in calls))
        try:
            async with asyncio.timeout(30):
                for call in calls[: asgi.MAX_LARGE_BODIES_PER_SENDER]:
                    await call.was_read.wait()
            return await Call("PUT", path, LARGE.encode(), authorization=f"Bearer {secret}").answer()
        finally:
            for call in calls:
                call.hang_up()
            await answers

    assert asyncio.run(upload_meanwhile()) == 200


def test_a_large_body_that_stalls_is_given_up_and_not_kept(owner, monkeypatch):
    monkeypatch.setattr(request_bodies, "SILENCE_SECONDS", 0.05)
    upload, secret = uploads.begin(owner), Token.objects.issue(user=owner, name="script")[1]
    path = f"/api/v1/uploads/{upload.id}/files/a"
    call = Call("PUT", path, LARGE.encode(), stalls=True, authorization=f"Bearer {secret}")
    assert (status_of(call), uploads.names(upload)) == (400, {})


def test_a_small_body_is_not_awaited_for_ever(monkeypatch):
    monkeypatch.setattr(request_bodies, "GATHER_TIMEOUT_SECONDS", 0)
    assert status_of(Call("POST", "/sign-in/", b"username=ada", stalls=True)) == 408


def test_a_user_may_send_a_large_form_within_the_limit(session, settings, tmp_path):
    (tmp_path / "file").write_text(LARGE)
    with open(tmp_path / "file") as file:
        form = multipart(time_zone="UTC", file=file)
    assert status_of(Call("POST", "/account/time-zone/", *form, session)) == 200
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = settings.SMALL_BODY_BYTES
    assert status_of(Call("POST", "/account/time-zone/", *form, session)) == 400


def test_a_browser_and_a_script_may_upload_large_files(session, owner):
    upload, secret = uploads.begin(owner), Token.objects.issue(user=owner, name="script")[1]
    callers = {"a": {"session": session, "x-csrftoken": CSRF}, "b": {"authorization": f"Bearer {secret}"}}
    for name, signs in callers.items():
        path = f"/api/v1/uploads/{upload.id}/files/{name}"
        assert status_of(Call("PUT", path, LARGE.encode(), **signs)) == 200
    assert uploads.names(upload) == dict.fromkeys(callers, len(LARGE))


@pytest.mark.parametrize(
    ("text", "status", "kept"), [("small", 200, {"a": 5}), (LARGE, 400, {})], ids=["small", "large"]
)
def test_a_body_in_chunks_is_read_or_refused_and_never_dropped(owner, text, status, kept):
    upload, secret = uploads.begin(owner), Token.objects.issue(user=owner, name="script")[1]
    call = Call(
        "PUT", f"/api/v1/uploads/{upload.id}/files/a", text.encode(), authorization=f"Bearer {secret}"
    )
    assert (status_of(in_chunks(call)), uploads.names(upload)) == (status, kept)


def test_a_large_body_in_chunks_is_not_taken_for_an_empty_one(owner):
    secret = Token.objects.issue(user=owner, name="script")[1]
    body = b'{"constraint": "false"}' + b" " * len(LARGE)
    call = Call("POST", "/api/v1/jobs/query", body, "application/json", authorization=f"Bearer {secret}")
    assert status_of(in_chunks(call)) == 400


def test_a_request_that_a_stopping_server_cancels_is_told_so():
    async def cancelled():
        call = Call("POST", "/sign-in/", b"username=ada", stalls=True)
        answer = asyncio.create_task(call.answer())
        async with asyncio.timeout(30):
            await call.was_read.wait()
        answer.cancel()
        return await answer

    assert asyncio.run(cancelled()) == 503
