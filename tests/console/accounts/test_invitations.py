import io

import pytest
from django.core.management import call_command
from django.test import Client

from scheduler.models import Machine, User
from tests.support.queue import running

PASSWORD = "ice cores 77"


def choose(link, password=PASSWORD):
    """The browser that followed the link, and the last page that it was shown."""
    browser = Client()
    page = browser.get(link, follow=True)
    if "no longer works" not in page.text:
        form = {"new_password1": password, "new_password2": password}
        page = browser.post(page.request["PATH_INFO"], form)
    return browser, page


def signed_in(browser):
    return browser.get("/api/v1/account").json().get("username")


@pytest.fixture
def as_admin(api_as, admin):
    return api_as(admin)


def test_an_invitation_from_the_admin_site_signs_its_holder_in_once(client, admin):
    client.force_login(admin)
    link = client.post("/admin/scheduler/user/add/", {"username": "eve", "role": "operator"}).context["link"]
    assert not User.objects.get(username="eve").has_usable_password()
    assert signed_in(choose(link)[0]) == "eve"
    assert signed_in(choose(link, "another one 88")[0]) is None
    assert User.objects.get(username="eve").check_password(PASSWORD)


def test_an_invitation_over_rest_refuses_a_weak_password(as_admin):
    link = as_admin.ok("POST", "/users", {"username": "eve", "unix_account": "eve"})["link"]
    assert "too common" in choose(link, "password")[1].text
    assert signed_in(choose(link)[0]) == "eve"


def test_an_invitation_from_the_shell_can_make_an_admin(db):
    call_command("invite", "eve", "--role", "admin", stdout=(printed := io.StringIO()))
    browser, _ = choose("/password/" + printed.getvalue().strip().partition("/password/")[2])
    assert browser.get("/admin/").status_code == 200


def test_a_link_expires_and_is_void_for_a_disabled_user(as_admin, settings):
    link = as_admin.ok("POST", "/users", {"username": "eve"})["link"]
    as_admin.ok("PATCH", "/users/eve", {"is_active": False})
    assert "no longer works" in choose(link)[1].text
    as_admin.ok("PATCH", "/users/eve", {"is_active": True})
    assert "no longer works" in choose(link)[1].text
    link = as_admin.ok("POST", "/users/eve/reset-password")["link"]
    settings.PASSWORD_RESET_TIMEOUT = -1
    assert "no longer works" in choose(link)[1].text


def test_a_reset_ends_the_old_password_the_sign_ins_and_earlier_links(client, as_admin, admin, owner):
    old = Client()
    old.force_login(owner)
    first = as_admin.ok("POST", "/users/ada/reset-password")["link"]
    assert signed_in(old) is None
    assert not Client().login(username="ada", password="ada")
    client.force_login(admin)
    second = client.post(f"/admin/scheduler/user/{owner.id}/reset-password/").context["link"]
    assert "no longer works" in choose(first)[1].text
    assert signed_in(choose(second)[0]) == "ada"


@pytest.mark.parametrize(
    ("fields", "status"),
    [({"username": "ADA"}, 409), ({"username": "a b"}, 400), ({"username": "e", "unix_account": "-x"}, 400)],
)
def test_a_faulty_account_is_not_made(as_admin, owner, fields, status):
    as_admin.refused(status, "POST", "/users", fields)
    assert [user["username"] for user in as_admin.ok("GET", "/users")["users"]] == ["admin", "ada"]


def test_an_admin_cannot_lock_themselves_out(as_admin):
    for change in ({"role": "user"}, {"is_active": False}):
        as_admin.refused(409, "PATCH", "/users/admin", change)
    as_admin.refused(409, "POST", "/users/admin/reset-password")


@pytest.mark.parametrize(("accounts", "unix_account", "words", "runs"), [
    ({"own": "root", "can_switch": True}, "", "need a Unix account to use a home folder", True),
    ({"own": "root", "can_switch": True}, "eve", "run as the Unix account eve, which must exist", True),
    ({"own": "root", "can_switch": True}, "root", "will wait, and never run", False),
    ({"own": "ada", "can_switch": False}, "", "will wait, and never run. They have no Unix account", False),
    ({"own": "ada", "can_switch": False, "run_others_as_self": True}, "", "under a spare account", True),
])  # fmt: skip
def test_an_invitation_says_whether_the_jobs_will_run(grid, as_admin, accounts, unix_account, words, runs):
    grid.join()
    Machine.objects.update(accounts=accounts)
    invitation = as_admin.ok("POST", "/users", {"username": "eve", "unix_account": unix_account})
    assert words in invitation["note"]
    assert words in Client().get(invitation["link"], follow=True).text
    grid.submit(by=User.objects.get(username="eve"))
    grid.negotiate()
    assert bool(running()) == runs


def test_each_way_of_inviting_says_that_jobs_need_a_unix_account(site):
    call_command("invite", "eve", stdout=(printed := io.StringIO()))
    assert printed.getvalue().startswith("eve's jobs need a Unix account")
    assert "jobs need a Unix account" in site.post("user/add/", username="fay", role="user").text
    assert "Your jobs need a Unix account" in choose(printed.getvalue().split()[-1])[0].get("/account/").text


def test_an_admin_who_sets_the_password_is_told_of_the_unix_account_too(site):
    told = site.save("user/add/", username="fay", role="user", password1=PASSWORD, password2=PASSWORD)
    assert told[0].startswith("fay's jobs need a Unix account")
