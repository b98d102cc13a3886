import time

import pytest
from django.test import Client

from caraway.errors import NotAllowed
from scheduler import signals
from scheduler.accounts import tokens
from scheduler.models import Token
from tests.support.api_client import Caller


def bearer(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"}).get("/api/v1/pool")


def test_a_new_token_works_is_stored_hashed_and_is_never_shown_again(api):
    made = api.ok("POST", "/tokens", {"name": "laptop"})
    assert bearer(made["secret"]).json()["user"] == "ada"
    assert made["secret"] not in str(Token.objects.values().get(id=made["id"]))
    assert made["secret"] not in str(api.ok("GET", "/tokens"))
    assert made["expires_at"] == pytest.approx(time.time() + 90 * 86400, abs=600)


def test_a_revoked_token_is_refused(api):
    made = api.ok("POST", "/tokens", {"name": "laptop"})
    api.ok("DELETE", f"/tokens/{made['id']}")
    answer = bearer(made["secret"])
    assert (answer.status_code, answer["WWW-Authenticate"]) == (401, "Bearer")
    assert [token["name"] for token in api.ok("GET", "/tokens")["tokens"]] == ["test"]


@pytest.mark.parametrize("way", ["REST", "Account page", "admin action", "admin's deletion"])
def test_revoking_a_token_ends_its_descendants_and_no_other(api, client, owner, admin, monkeypatch, way):
    line, caller, announced = [], api, []
    for name in ("leaked", "child", "grandchild"):
        line.append(caller.ok("POST", "/tokens", {"name": name}))
        caller = Caller(line[-1]["secret"])
    api.ok("POST", "/tokens", {"name": "sibling"})
    monkeypatch.setattr(signals, "announce", announced.append)
    client.force_login(admin if "admin" in way else owner)
    key = line[0]["id"]

    if way == "REST":
        api.ok("DELETE", f"/tokens/{key}")
    elif way == "Account page":
        client.post(f"/account/tokens/{key}/revoke/")
    elif way == "admin action":
        client.post("/admin/scheduler/token/", {"action": "revoke", "_selected_action": key})
    else:
        client.post(f"/admin/scheduler/token/{key}/delete/", {"post": "yes"})

    assert [bearer(made["secret"]).status_code for made in line] == [401] * 3
    assert [token["name"] for token in api.ok("GET", "/tokens")["tokens"]] == ["sibling", "test"]
    assert announced == [signals.TOKENS]


def test_a_token_that_is_revoked_during_its_call_makes_no_other(owner):
    parent, _ = tokens.make_token(owner, "leaked", None, False)
    tokens.revoke_token(owner, parent.id)
    with pytest.raises(NotAllowed):
        tokens.make_token(owner, "child", None, False, parent)


def test_an_expired_token_is_refused(api_as, owner):
    assert "expired" in api_as(owner, expires_at=time.time() - 1).refused(401, "GET", "/pool")


def test_a_disabled_users_token_is_refused(api, owner):
    owner.is_active = False
    owner.save()
    api.refused(401, "GET", "/pool")


def test_a_token_cannot_make_one_that_outlasts_it(api_as, owner):
    ends = time.time() + 60
    made = api_as(owner, expires_at=ends).ok("POST", "/tokens", {"name": "for ever", "days": None})
    assert made["expires_at"] == ends


@pytest.mark.parametrize(
    "body", [{"name": " "}, {"name": "a\nb"}, {"name": "a", "days": 0}, {"name": "a" * 101}]
)
def test_a_faulty_token_is_not_made(api, body):
    api.refused(400, "POST", "/tokens", body)
    assert Token.objects.count() == 1


def test_a_read_only_token_may_query_but_not_act(grid, api_as, owner):
    grid.submit()
    reader = api_as(owner, read_only=True)
    assert reader.ok("POST", "/jobs/query", {"columns": []})["rows"] == [["1.0"]]
    assert "read-only" in reader.refused(403, "POST", "/jobs/1.0/hold")


def test_a_browsers_sign_in_changes_nothing_without_its_csrf_token(grid, owner):
    grid.submit()
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(owner)
    browser.get("/account/")
    hold = {"path": "/api/v1/jobs/1.0/hold", "content_type": "application/json"}
    assert browser.get("/api/v1/jobs/1.0").status_code == 200
    assert browser.post(**hold).status_code == 403
    assert (
        browser.post(**hold, headers={"X-CSRFToken": browser.cookies["csrftoken"].value}).status_code == 200
    )


def test_a_wrong_token_is_not_made_good_by_a_sign_in(client, owner):
    client.force_login(owner)
    assert client.get("/api/v1/pool", headers={"Authorization": "Bearer wrong"}).status_code == 401
