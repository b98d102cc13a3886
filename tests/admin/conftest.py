import pytest
from django.contrib.messages import get_messages
from django.test import Client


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
        said = [str(message) for message in get_messages(answer.wsgi_request)]
        self.client.cookies.pop("messages", None)
        return said


@pytest.fixture
def site(admin):
    return AdminSite(admin)
