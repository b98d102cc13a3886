"""The sockets into a job: who gets in, what puts them out, and the events that it leaves."""

import time

import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone

from caraway.errors import CarawayError, Conflict, NotAllowed
from console.common.error_statuses import status_of
from console.live.job_sockets import KINDS, credential_of
from scheduler.models import Event, Setting, Token, User
from scheduler.operations import entry
from scheduler.operations.entry import Credential, Kind
from tests.system.access.rules import ANYONE

RUNNING = "1.1"


def scope_of(world, who, by, origin="http://localhost"):
    if by == "token":
        headers = {"authorization": f"Bearer {world.tokens.get(who)}"}
    else:
        headers = {"cookie": world.client(who).cookies.output(attrs=[], header=""), "origin": origin}
    headers["host"] = "localhost"
    return {"path": "/", "headers": [(name.encode(), text.encode()) for name, text in headers.items()]}


def status_for(scope, kind):
    try:
        entry.enter(credential_of(scope), RUNNING, kind, "Came in")
    except CarawayError as error:
        return status_of(error)
    return 200


def entered():
    return list(Event.objects.filter(kind="entered").order_by("id").values_list("actor", "reason"))


def test_only_the_owner_gets_in_and_each_entry_is_an_event(world):
    assert {kind for kind, _ in KINDS.values()} <= set(Kind)
    statuses = {
        (who, by, kind): status_for(scope, kind)
        for who in ANYONE
        for by in ("token", "session")
        for scope in [scope_of(world, who, by)]
        for kind in Kind
    }
    let_in = {key for key, status in statuses.items() if status not in (401, 403)}
    assert let_in == {("owner", by, kind) for by in ("token", "session") for kind in Kind}
    assert entered() == [(world.users["owner"].username, "Came in")] * len(let_in)


@pytest.mark.once("no query decides it")
def test_a_session_counts_only_from_the_consoles_own_origin(world):
    for origin in ("", "null", "http://localhost:8001", "http://apps.localhost", "http://["):
        assert status_for(scope_of(world, "owner", "session", origin), Kind.TERMINAL) == 401, origin


def test_only_a_running_job_is_entered_and_a_reconnection_is_no_new_event(world):
    credential = credential_of(scope_of(world, "owner", "token"))
    for label in ("1.0", "1.2", "1.3", "2.0"):
        with pytest.raises(Conflict, match="is not running"):
            entry.enter(credential, label, Kind.PORT, "Came in")
    for words, visit in (("ls", "a"), ("ls", "a"), ("rm", "a"), ("ls", "b")):
        entry.enter(credential, RUNNING, Kind.TERMINAL, words, visit)
    assert [reason for _, reason in entered()] == ["ls", "rm", "ls"]


def test_an_admin_turns_off_each_way_in_by_itself(world):
    credential = credential_of(scope_of(world, "owner", "token"))
    entries = {kind: entry.check(credential, RUNNING, kind) for kind in Kind}
    for kind in Kind:
        knob = kind.value[0]
        with world.undone():
            Setting.objects.create(name=knob, value="false")
            assert list(entry.lapses(list(entries.values()))) == [entries[kind]]
            with pytest.raises(NotAllowed, match=knob):
                entry.check(credential, RUNNING, kind)


def test_an_entry_lapses_with_its_sign_in_its_user_or_its_run(world, django_assert_max_num_queries):
    by_token, by_session = (
        entry.check(credential_of(scope_of(world, "owner", by)), RUNNING, Kind.TERMINAL)
        for by in ("token", "session")
    )
    both = [by_token, by_session]
    with django_assert_max_num_queries(5):
        assert entry.lapses(both * 100) == {}
    owner = User.objects.filter(id=world.users["owner"].id)
    for change, lapsed in [
        (lambda: Token.objects.update(revoked_at=time.time()), [by_token]),
        (lambda: Token.objects.update(expires_at=time.time() - 1), [by_token]),
        (lambda: Session.objects.all().delete(), [by_session]),
        (lambda: Session.objects.update(expire_date=timezone.now()), [by_session]),
        (lambda: owner.update(password="another"), [by_session]),
        (lambda: owner.update(is_active=False), both),
        (lambda: world.grid.act("suspend", RUNNING), []),
        (lambda: world.grid.act("hold", RUNNING), both),
        (lambda: world.grid.act("remove", RUNNING), both),
    ]:
        with world.undone():
            change()
            assert list(entry.lapses(both)) == lapsed


@pytest.mark.once("the other tests make the same queries")
def test_a_credential_is_good_only_for_the_user_it_was_given_to(world):
    other = credential_of(scope_of(world, "other user", "session"))
    for forged in (
        Credential(world.users["owner"].id),
        Credential(world.users["owner"].id, None, other.session_key),
    ):
        with pytest.raises(entry.SignedOut):
            entry.check(forged, RUNNING, Kind.APP)
