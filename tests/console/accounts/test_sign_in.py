import io

import pytest
from django.contrib.sessions.models import Session
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from console.accounts import sign_in_limit
from scheduler import tasks
from scheduler.models import User

SECRET = "a secret of the proxy's"


def attempt(name, password, address="127.0.0.1"):
    return Client(REMOTE_ADDR=address).post("/sign-in/", {"username": name, "password": password})


def test_wrong_guesses_pause_that_name_from_that_address_alone(owner, outsider):
    for _ in range(sign_in_limit.MAX_TRIES):
        assert "do not match" in attempt("ada", "guess").text
    assert "too many wrong passwords" in attempt("ada", "ada").text
    assert attempt("bob", "bob").status_code == 302
    assert attempt("ada", "ada", "127.0.0.2").status_code == 302


def test_guesses_spread_over_many_names_pause_the_address(owner, monkeypatch):
    monkeypatch.setattr(sign_in_limit, "MAX_TRIES_FROM_AN_ADDRESS", 5)
    for _ in range(8):
        assert attempt("ada", "ada").status_code == 302
    for number in range(5):
        attempt(f"name{number}", "guess")
    assert "too many wrong passwords" in attempt("ada", "ada").text


def test_without_redis_users_sign_in_and_guesses_are_still_counted(owner, settings, tmp_path):
    backend = "django.core.cache.backends.redis.RedisCache"
    settings.CACHES = {"default": {"BACKEND": backend, "LOCATION": f"unix://{tmp_path}/gone"}}
    assert attempt("ada", "ada").status_code == 302
    for _ in range(sign_in_limit.MAX_TRIES):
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


def test_a_stranger_whom_the_proxy_names_becomes_a_plain_user_and_stays_that_user(behind_proxy):
    for _ in range(2):
        signed_in = account(Client(), vouching("eve") | {"Authorization": "Basic eA=="}).json()
        assert (signed_in["username"], signed_in["role"]) == ("eve", "user")
    assert not User.objects.get(username="eve").has_usable_password()
    assert account(Client(), vouching("EVE")).status_code == 403


@pytest.mark.parametrize("name", ["admin", "ADMIN"])
def test_the_proxy_reaches_no_account_that_is_not_linked(behind_proxy, admin, client, name):
    client.force_login(admin)
    page = client.get("/admin/", headers=vouching(name))
    assert page.status_code == 403
    assert "not linked" in page.text
    assert account(client, {}).status_code == 401


def test_an_admin_links_a_name_at_the_proxy_to_one_account(behind_proxy, api_as, admin, operator, client):
    rest = api_as(admin)
    rest.ok("PATCH", "/users/olga", {"proxy_name": "o.berg@lab"})
    assert account(client, vouching("o.berg@lab")).json()["username"] == "olga"
    assert "already linked" in rest.refused(409, "PATCH", "/users/admin", {"proxy_name": "o.berg@lab"})
    rest.ok("PATCH", "/users/olga", {"proxy_name": ""})
    assert account(client, {}).status_code == 401


def test_an_admin_who_cannot_pass_the_proxy_links_their_account_from_the_shell(behind_proxy, admin, client):
    call_command("link_user", "admin", "ADMIN", stdout=io.StringIO())
    assert account(client, vouching("ADMIN")).json()["role"] == "admin"


@pytest.mark.parametrize("by_password", [True, False])
def test_the_proxys_name_replaces_whoever_was_signed_in(behind_proxy, admin, client, by_password):
    if by_password:
        client.force_login(admin)
    else:
        assert account(client, vouching("bob")).json()["username"] == "bob"
    assert account(client, vouching("eve")).json()["username"] == "eve"


@pytest.mark.parametrize(
    "headers",
    [vouching("a.l@lab"), vouching(" a.l@lab "), vouching(" "), vouching("eve", "wrong"), {}],
    ids=["the same name", "padded", "no name", "a wrong secret", "no headers"],
)
def test_a_session_lasts_until_the_proxy_names_someone_else(behind_proxy, owner, client, headers):
    User.objects.filter(id=owner.id).update(proxy_name="a.l@lab")
    account(client, vouching("a.l@lab"))
    session = client.session.session_key

    assert account(client, headers).json()["username"] == "ada"
    assert client.session.session_key == session


def test_the_proxys_name_is_ignored_beside_a_token(behind_proxy, client):
    assert account(client, vouching("eve") | {"Authorization": "Bearer wrong"}).status_code == 401
    assert not User.objects.filter(username="eve").exists()


@pytest.mark.parametrize("secret", ["", "wrong"])
def test_the_header_counts_for_nothing_without_the_secret(behind_proxy, admin, client, secret):
    assert account(client, vouching("admin", secret)).status_code == 401


def test_the_header_counts_for_nothing_by_default(admin, client):
    assert account(client, vouching("admin", "")).status_code == 401


def test_the_proxy_cannot_sign_in_a_disabled_user_or_a_faulty_name(behind_proxy, owner, admin, client):
    User.objects.filter(id=owner.id).update(is_active=False, proxy_name="ada")
    client.force_login(admin)
    assert "has disabled" in client.get("/account/", headers=vouching("ada")).text
    assert client.get("/account/", headers=vouching('a" || true')).status_code == 400
    assert account(client, {}).status_code == 401


def test_a_proxy_with_no_secret_is_refused(behind_proxy, settings, client):
    settings.PROXY_SECRET = ""
    with pytest.raises(ImproperlyConfigured, match="CARAWAY_PROXY_SECRET"):
        client.get("/sign-in/")
