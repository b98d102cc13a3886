"""Which Host headers a pool answers, and what it asks of browsers about its domain."""

import os
import socket
import subprocess
import sys
import threading

import pytest

from benchmarks.pools.pool import clean_environment
from console.launch import host_names

DNS = {"192.0.2.7": ("node7.lab.example", ["pool.lab.example"], [])}


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    def look_up(host):
        if host not in DNS:
            raise socket.herror
        return DNS[host]

    monkeypatch.setattr(socket, "gethostname", lambda: "Node7")
    monkeypatch.setattr(socket, "gethostbyaddr", look_up)
    monkeypatch.setattr(host_names, "own_addresses", lambda: ["127.0.0.1", "192.0.2.7", "2001:db8::7"])
    monkeypatch.setitem(os.environ, "CARAWAY_ALLOWED_HOSTS", "alias.example")


@pytest.mark.parametrize("listening_on", ["0.0.0.0", "::"])
def test_a_pool_that_listens_everywhere_answers_only_to_this_machines_names(
    client, settings, db, listening_on
):
    host_names.allow_hosts(listening_on)
    settings.ALLOWED_HOSTS = os.environ["CARAWAY_ALLOWED_HOSTS"].split(",")
    own = ["192.0.2.7", "[2001:db8::7]", "node7", "node7.local", "node7.lab.example", "pool.lab.example"]
    own += ["alias.example"]
    foreign = ["evil.example", "node7.evil.example", "192.0.2.8"]
    statuses = {host: client.get("/sign-in/", HTTP_HOST=f"{host}:8000").status_code for host in own + foreign}
    assert statuses == dict.fromkeys(own, 200) | dict.fromkeys(foreign, 400)


def test_a_silent_name_server_does_not_keep_the_pool_from_starting(monkeypatch):
    answered = threading.Event()
    monkeypatch.setattr(socket, "gethostbyaddr", lambda host: answered.wait(60))
    monkeypatch.setattr(host_names, "LOOKUP_SECONDS", 0.01)
    host_names.allow_hosts("192.0.2.7")
    answered.set()
    assert os.environ["CARAWAY_ALLOWED_HOSTS"] == "alias.example,192.0.2.7,Node7,Node7.local"


def test_hsts_binds_the_pools_own_host_alone(tmp_path):
    code = """import django; django.setup()
from django.test import Client
print(Client().get("/nowhere", secure=True, HTTP_HOST="lab.example")["Strict-Transport-Security"])"""
    settings = {"CARAWAY_HOME": str(tmp_path), "CARAWAY_PUBLIC_URL": "https://lab.example"}
    environment = clean_environment() | settings | {"DJANGO_SETTINGS_MODULE": "console.settings"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.stdout == "max-age=15552000\n", done.stderr
