import pytest
from django.contrib.sessions.models import Session
from django.core.exceptions import ImproperlyConfigured
from django.test import Client
from django.utils import timezone

from console.accounts import sign_in
from scheduler import tasks
from scheduler.models import User

SECRET = "a secret of the proxy's"


def attempt(name, password, address="127.0.0.1"):
    return Client(REMOTE_ADDR=address).post("/sign-in/", {"username": name, "password": password})


def test_wrong_guesses_pause_that_name_from_that_address_alone(owner, outsider):
    for _ in range(sign_in.MAX_TRIES):
        assert "do not match" in attempt("ada", "guess").text
    assert "too many wrong passwords" in attempt("ada", "ada").text
    assert attempt("bob", "bob").status_code == 302
    assert attempt("ada", "ada", "127.0.0.2").status_code == 302


def test_guesses_spread_over_many_names_pause_the_address(owner, monkeypatch):
    monkeypatch.setattr(sign_in, "MAX_TRIES_FROM_AN_ADDRESS", 5)
    for _ in range(8):
        assert attempt("ada", "ada").status_code == 302
    for number in range(5):
        attempt(f"name{number}", "guess")
    assert "too many wrong passwords" in attempt("ada", "ada").text


def test_without_redis_users_sign_in_and_guesses_are_still_counted(owner, settings, tmp_path):
    backend = "django.core.cache.backends.redis.RedisCache"
    settings.CACHES = {"default": {"BACKEND": backend, "LOCATION": f"unix://{tmp_path}/gone"}}
    assert attempt("ada", "ada").status_code == 302
    for _ in range(sign_in.MAX_TRIES):
        assert "do not match" in attempt("ada", "guess").text
    assert "too many wrong passwords" in attempt("ada", "ada").text


def test_only_expired_sign_ins_are_tidied_away(owner):
    attempt("ada", "ada")
    Session.objects.update(expire_date=timezone.now())
    kept = attempt("ada", "ada").cookies["sessionid"].value
    tasks.tidy()
    assert [session.pk for session in Session.objects.all()] == [kept]


def test_signing_in_never_leads_to_another_site(owner):
    form = {"username": "ada", "password": "ada", "next": "https://elsewhere.invalid/"}
    assert Client().post("/sign-in/", form)["Location"] == "/"


@pytest.fixture
def behind_proxy(settings, db):
    settings.PROXY_USER_HEADER, settings.PROXY_SECRET = "X-Remote-User", SECRET


def vouching(name, secret=SECRET):
    return {"X-Remote-User": name, "X-Caraway-Proxy-Secret": secret}


def account(client, headers):
    return client.get("/api/v1/account", headers=headers)


def test_the_proxy_signs_in_whom_it_names_and_a_stranger_becomes_a_plain_user(behind_proxy, operator, client):
    assert account(client, vouching("OLGA")).json()["role"] == "operator"
    assert account(client, vouching("eve") | {"Authorization": "Basic eA=="}).json()["role"] == "user"
    assert not User.objects.get(username="eve").has_usable_password()


@pytest.mark.parametrize("secret", ["", "wrong"])
def test_the_header_counts_for_nothing_without_the_secret(behind_proxy, admin, client, secret):
    assert account(client, vouching("admin", secret)).status_code == 401


def test_the_header_counts_for_nothing_by_default(admin, client):
    assert account(client, vouching("admin", "")).status_code == 401


def test_the_proxy_cannot_sign_in_a_disabled_user_or_a_faulty_name(behind_proxy, owner, admin, client):
    User.objects.filter(id=owner.id).update(is_active=False)
    client.force_login(admin)
    assert client.get("/account/", headers=vouching("ada")).status_code == 403
    assert client.get("/account/", headers=vouching('a" || true')).status_code == 400
    assert account(client, {}).status_code == 401


def test_a_proxy_with_no_secret_is_refused(behind_proxy, settings, client):
    settings.PROXY_SECRET = ""
    with pytest.raises(ImproperlyConfigured, match="CARAWAY_PROXY_SECRET"):
        client.get("/sign-in/")
