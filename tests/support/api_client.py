"""A client of the REST API, for tests with no server."""

import json

import pytest
from django.test import Client

from scheduler.models import Token


class Caller:
    """Calls the API with one token. An answer has `.status_code` and `.json()`."""

    def __init__(self, secret):
        self.client = Client(headers={"Authorization": f"Bearer {secret}"})

    def __call__(self, method, path, body=None, **headers):
        if body is None:
            body = b""
        data = body if isinstance(body, bytes) else json.dumps(body)
        return self.client.generic(method, f"/api/v1{path}", data, "application/json", headers=headers)

    def ok(self, method, path, body=None, **headers):
        """Assert success, and return the JSON."""
        answer = self(method, path, body, **headers)
        assert answer.status_code < 300, answer.content
        return answer.json() if answer.content else None

    def refused(self, status, method, path, body=None, **headers):
        """Assert the status, and return the error's text."""
        answer = self(method, path, body, **headers)
        assert answer.status_code == status, answer.content
        return answer.json()["error"]


@pytest.fixture
def api_as(db):
    return lambda user, **fields: Caller(Token.objects.issue(user=user, name="test", **fields)[1])


@pytest.fixture
def api(api_as, owner):
    return api_as(owner)
