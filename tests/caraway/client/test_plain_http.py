"""A token is sent unencrypted only to this machine, unless its user allows it. No test here connects."""

import io
import json
import sys

import pytest

from caraway.agent.home import Connection
from caraway.cli.commands.login import login
from caraway.client import rest
from caraway.errors import BadInput

AWAY = "http://pool.invalid:8000"
PRIVATE = [
    "https://pool.invalid",
    "http://localhost:1",
    "http://127.0.0.2:1",
    "http://[::1]:1",
    "http://LOCALHOST:1",
    "http://[0:0:0:0:0:0:0:1]:1",
    "http://[::ffff:127.0.0.1]:1",
]
EXPOSED = [
    AWAY,
    "HTTP://pool.invalid",
    "http://127.0.0.1.pool.invalid",
    "http://localhost.invalid",
    "http://127.0.0.999",
    "http://127...",
    "http://[2001:db8::127.0.0.1]",
    "http://[7f00::1]",
]


@pytest.fixture(autouse=True)
def no_network(monkeypatch, tmp_path):
    monkeypatch.setattr(rest.Client, "call", lambda *_: {"name": "pool", "user": "ada"})
    for name in ("CARAWAY_URL", "CARAWAY_TOKEN", "CARAWAY_ALLOW_HTTP"):
        monkeypatch.delenv(name, raising=False)
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


@pytest.mark.parametrize("url", PRIVATE)
def test_https_and_loopback_are_taken(url):
    Connection(url, "token").check(allow_http=False)
    assert rest.Client(url, "token").address.url == url


@pytest.mark.parametrize("url", EXPOSED)
def test_plain_http_is_refused_by_agent_and_commands(url):
    with pytest.raises(BadInput, match=r"plain HTTP.*--allow-http"):
        Connection(url, "token").check(allow_http=False)
    with pytest.raises(BadInput, match=r"plain HTTP.*-allow-http"):
        rest.Client(url, "token")
    Connection(url, "token").check(allow_http=True)


def test_the_variable_allows_one_address_and_no_other(monkeypatch):
    monkeypatch.setenv("CARAWAY_ALLOW_HTTP", AWAY)
    rest.Client(f"{AWAY}/", "token")
    with pytest.raises(BadInput, match="plain HTTP"):
        rest.Client("http://other.invalid", "token")


def test_login_refuses_before_it_asks_for_the_token_and_remembers_consent(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"token\n")))
    with pytest.raises(BadInput, match="plain HTTP"):
        login([AWAY])
    login(["-allow-http", AWAY])
    assert rest.connect().address.url == AWAY
    with open(rest.login_file()) as file:
        assert json.load(file)["token"] == "token"
