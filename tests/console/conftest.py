"""Signed-in clients of the pages and the admin site, and a fake pool with jobs in every state."""

import pytest
from django.contrib.messages import get_messages
from django.test import Client

from tests.support.fake_pool import SLEEPER


@pytest.fixture
def client_of(db):
    def signed_in(user):
        client = Client()
        client.force_login(user)
        return client

    return signed_in


@pytest.fixture
def ada(client_of, owner):
    return client_of(owner)


@pytest.fixture
def busy(grid):
    """Ada's "mixed": 1.0 completed, 1.1 failed, 1.2 held, 1.3 removed, 1.4-1.7 running, the rest idle."""
    grid.join(cpus=4)
    grid.submit(f"{SLEEPER}+Size = 10 - $(Process)\nqueue 10", name="mixed")
    grid.negotiate()
    grid.finish("1.0")
    grid.finish("1.1", exit_code=3)
    grid.act("hold", "1.2", reason="the disk is full")
    grid.act("remove", "1.3")
    grid.negotiate()
    return grid


class AdminSite:
    """The admin site, as a signed-in admin's browser would use it."""

    def __init__(self, user):
        self.client = Client()
        self.client.force_login(user)

    def url(self, path):
        return path if path.startswith("/") else f"/admin/scheduler/{path}"

    def get(self, path):
        return self.client.get(self.url(path))

    def post(self, path, **fields):
        return self.client.post(self.url(path), fields)

    def save(self, path, **fields):
        """Send a form, confirm its preview if it has one, and return the messages that follow."""
        answer = self.post(path, **fields)
        if answer.status_code == 200 and (preview := answer.context.get("preview")):
            answer = self.post(path, **fields, previewed=preview.digest)
        assert answer.status_code == 302, answer.text
        messages = [str(message) for message in get_messages(answer.wsgi_request)]
        self.client.cookies.pop("messages", None)
        return messages


@pytest.fixture
def site(admin):
    return AdminSite(admin)
