"""Which origin serves apps, and what keeps it apart from the console's."""

import asyncio

import pytest
from django.core.exceptions import ImproperlyConfigured

from caraway.errors import Conflict
from console.app_proxy import console_guard, cookies, origins
from console.common.apps_url import apps_url


def request(host, *, port=8000, scheme="http", **headers):
    fields = [(key.encode(), value.encode()) for key, value in ({"host": host} | headers).items()]
    return {
        "type": "http",
        "scheme": scheme,
        "server": ("", port),
        "raw_path": b"/jobs/5.0/",
        "headers": fields,
    }


@pytest.mark.parametrize(
    ("given", "public", "expected"),
    [
        ("", "", ""),
        ("", "https://pool.test", "https://pool.test:8443"),
        ("", "https://pool.test:8443", "https://pool.test:8444"),
        ("", "https://[::1]:444", "https://[::1]:8443"),
        (" https://Apps.test/ ", "https://pool.test", "https://apps.test"),
        ("http://apps.test:81", "", "http://apps.test:81"),
    ],
)
def test_the_apps_address_is_the_setting_or_another_port_of_the_public_one(given, public, expected):
    assert apps_url(given, public) == expected


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("https://pool.test:443", "another host name or port"),
        ("http://apps.test", "must be https://HOST"),
        ("https://apps.test/apps", "no path"),
        ("https://apps.test:port", "must be"),
        ("apps.test", "must be"),
    ],
)
def test_an_apps_address_that_would_not_work_is_refused(given, cause):
    with pytest.raises(ImproperlyConfigured, match=cause):
        apps_url(given, "https://pool.test")


@pytest.mark.parametrize(
    ("url", "port", "console", "apps"),
    [
        ("", 0, "127.0.0.1:8000", "http://apps.localhost:8000"),
        ("", 8001, "localhost:8001", "http://apps.localhost:8001"),  # through a tunnel
        ("", 0, "[::1]", "http://apps.localhost"),
        ("", 8001, "node.test:8000", "http://node.test:8001"),
        ("https://apps.test:443", 0, "localhost", "https://apps.test"),
        ("https://pool.test:8443", 0, "pool.test", "https://pool.test:8443"),
    ],
)
def test_no_origin_is_both_the_consoles_and_the_apps(settings, url, port, console, apps):
    settings.APPS_URL, settings.APPS_PORT = url, port
    assert origins.for_console("http", console) == apps
    assert not origins.is_for_apps(request(console))
    host = apps.partition("://")[2]
    assert origins.is_for_apps(request(host, port=8001 if host.startswith("node") else 8000))


def test_a_pool_with_no_address_for_apps_names_the_setting():
    with pytest.raises(Conflict, match="CARAWAY_APPS_URL"):
        origins.for_console("http", "node.test")


def refusal(scope):
    sent = []

    async def send(event):
        sent.append(event)

    return sent[0] if asyncio.run(console_guard.refuses(scope, send)) else None


def test_the_console_refuses_an_apps_page_though_its_origin_is_trusted(settings):
    settings.APPS_URL, settings.CSRF_TRUSTED_ORIGINS = "https://apps.pool.test", ["https://*.pool.test"]
    assert refusal(request("pool.test", origin="https://apps.pool.test"))["status"] == 403
    assert refusal(request("pool.test", origin="https://pool.test")) is None
    assert refusal(request("pool.test", origin="null")) is None  # Django's own check answers that


@pytest.mark.parametrize("cookie", ["sessionid=theirs; sessionid=ours", "\u2000sessionid=theirs"])
def test_the_console_deletes_a_planted_cookie_and_does_not_use_it(cookie):
    answer = refusal(request("head.pool.test:8000", cookie=cookie))
    name = cookie.partition("=")[0].encode()
    deletions = [value for key, value in answer["headers"] if key == b"set-cookie"]
    assert answer["status"] == 400
    assert {name + b"=; Max-Age=0; Path=" + end for end in (b"/jobs", b"/; Domain=pool.test")} < {*deletions}
    assert refusal(request("head.pool.test", cookie="sessionid=ours; other=1; other=2")) is None


@pytest.mark.parametrize(
    ("header", "strips", "expected"),
    [
        ("a=1; Path=/apps/5.0/lab; Secure", False, "a=1; Path=/apps/5.0/lab; Secure"),
        ("a=1; path=/; Domain=pool.test", False, "a=1; Path=/apps/5.0/"),
        ("a=1; Path=/apps/5.01", False, "a=1; Path=/apps/5.0/"),
        ("a=1; Path=/auth", True, "a=1; Path=/apps/5.0/auth"),
        *(
            (f"{name}=1", False, None)
            for name in ("sessionid", "__Host-Http-csrftoken", " caraway-apps ", "")
        ),
        ("sessionid", False, None),
    ],
)
def test_an_app_sets_cookies_only_for_itself(header, strips, expected):
    confined = cookies.confined(header.encode(), "/apps/5.0/", strips_base_path=strips)
    assert confined == (expected and expected.encode())
