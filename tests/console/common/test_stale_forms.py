"""A form that has been open for a while undoes nothing, and disabling a user is for good."""

import re

import pytest
from django.test import Client

from caraway.errors import Conflict
from console.accounts.password_links import password_link
from console.live.sockets import admit
from scheduler.accounts.tokens import make_token
from scheduler.models import AccountingGroup, Machine, User, UserPriority
from scheduler.operations import users
from scheduler.operations.config.priorities import set_priority


def fields_of(page):
    """What a browser would send if nothing on the page were touched."""
    form = page.context["adminform"].form
    values = {name: form[name].value() for name in form.fields}
    sent = {name: "on" if value is True else value for name, value in values.items()}
    sent = {name: value for name, value in sent.items() if value is not None and value is not False}
    return sent | {"shown": re.search(r'name="shown" value="([^"]+)"', page.text)[1]}


@pytest.fixture
def other_admin(db):
    return User.objects.create_user("root2", password="root2", is_superuser=True)


def test_a_stale_form_leaves_a_disabled_admin_disabled_and_demoted(site, admin, other_admin):
    path = f"user/{other_admin.id}/change/"
    stale = fields_of(site.get(path))
    users.change(admin, "root2", "user", is_active=False)
    site.save(path, **stale | {"email": "root2@lab.example"})
    other_admin.refresh_from_db()
    assert (other_admin.is_active, other_admin.role, other_admin.email) == (
        False,
        "user",
        "root2@lab.example",
    )


def test_a_stale_form_keeps_a_groups_newer_members_through_its_preview(site, grid, outsider):
    grid.configure("GROUP_NAMES = ocean\nGROUP_QUOTA_ocean = 4\nGROUP_MEMBERS_ocean = ada")
    path = f"accountinggroup/{AccountingGroup.objects.get().id}/change/"
    stale = fields_of(site.get(path))
    grid.configure("GROUP_MEMBERS_ONLY_ocean = true\nGROUP_MEMBERS_ocean = bob")
    preview = site.post(path, **stale | {"quota": 6})
    site.save(path, **fields_of(preview), previewed=preview.context["preview"].digest)
    ocean = AccountingGroup.objects.get()
    assert (ocean.quota, ocean.restricted, list(ocean.members.all())) == (6, True, [outsider])


def test_a_stale_form_does_not_make_a_machine_an_access_point_again(site, grid):
    machine = grid.join(is_access_point=True).machine
    stale = fields_of(site.get(path := f"machine/{machine.id}/change/"))
    Machine.objects.update(is_access_point=False)
    site.save(path, **stale | {"file_system_domain": "lab"})
    assert Machine.objects.values_list("is_access_point", "file_system_domain").get() == (False, "lab")


def test_a_field_that_two_admins_changed_is_overwritten_only_after_saying_so(site, admin):
    set_priority("ann", admin, ceiling=8)
    stale = fields_of(site.get(path := f"userpriority/{UserPriority.objects.get().id}/change/"))
    set_priority("ann", admin, ceiling=2)
    refused = site.post(path, **stale | {"ceiling": 6})
    assert "Someone else changed this" in refused.text
    assert UserPriority.objects.get().ceiling == 2
    site.save(path, **fields_of(refused))
    assert UserPriority.objects.get().ceiling == 6


def test_a_damaged_form_saves_nothing(site, outsider):
    said = site.save(f"user/{outsider.id}/change/", role="admin", is_active="on", shown="x")
    assert "nothing was saved" in said[0]
    assert User.objects.get(username="bob").role == "user"


@pytest.mark.parametrize("way", ["REST", "admin site"])
def test_enabling_a_user_again_revives_no_session_token_link_or_socket(site, api_as, admin, outsider, way):
    def set_active(is_active):
        if way == "REST":
            api_as(admin).ok("PATCH", "/users/bob", {"is_active": is_active})
        else:
            site.save(f"user/{outsider.id}/change/", role="user", **{"is_active": "on"} if is_active else {})

    def ways_in():
        headers = [(b"host", b"localhost"), (b"origin", b"http://localhost"), (b"cookie", cookie.encode())]
        return [
            admit({"path": "/live/jobs/", "headers": headers}) is not None,
            browser.get("/account/").status_code == 200,
            script("GET", "/account").status_code == 200,
            "no longer works" not in Client().get(link, follow=True).text,
        ]

    browser, script = Client(), api_as(outsider)
    browser.force_login(outsider)
    cookie = f"sessionid={browser.cookies['sessionid'].value}"
    link = password_link(User.objects.get(username="bob"))
    assert ways_in() == [True] * 4
    set_active(False)
    with pytest.raises(Conflict, match="disabled"):
        make_token(outsider, "asked for just before", None, False)
    set_active(True)
    assert ways_in() == [False] * 4
    assert browser.login(username="bob", password="bob")
    assert browser.get("/account/").status_code == 200


def test_changing_a_password_does_not_undo_being_disabled_meanwhile(admin, outsider, client, monkeypatch):
    set_password = User.set_password

    def overtaken(user, password):
        users.change(admin, "bob", is_active=False)
        set_password(user, password)

    client.force_login(outsider)
    monkeypatch.setattr(User, "set_password", overtaken)
    new = dict.fromkeys(("new_password1", "new_password2"), "ice cores 77")
    assert client.post("/account/", {"old_password": "bob"} | new).status_code == 302
    assert not User.objects.get(username="bob").is_active


def test_a_name_at_the_proxy_is_linked_to_one_account(site, owner, outsider):
    site.save(f"user/{owner.id}/change/", role="user", is_active="on", proxy_name="a@lab")
    refused = site.post(f"user/{outsider.id}/change/", role="user", is_active="on", proxy_name="a@lab")
    assert "Another account is linked" in refused.text


def test_a_new_user_takes_over_no_setting_of_a_user_in_a_group(site, grid):
    grid.configure("GROUP_NAMES = ocean")
    set_priority("ocean.ada", grid.admin, ceiling=2)
    site.post("user/add/", username="ocean.ada", role="user")
    assert UserPriority.objects.get().submitter == "ocean/ada"
