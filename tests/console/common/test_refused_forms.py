"""A form of the admin site that is refused comes back as it was typed. A saved secret never does."""

import pytest

from scheduler.models import AttachedPool, PoolOwner, Token, User
from tests.support.idtokens import unsigned_token

TOKEN = unsigned_token("ann@pool.test")


@pytest.fixture
def campus(db):
    return AttachedPool.objects.create(name="campus", collector="127.0.0.1:1", mirrored=False)


def test_a_pools_token_outlasts_another_fields_error_and_is_not_shown_once_saved(site):
    page = site.post("attachedpool/add/", name="Campus!", collector="127.0.0.1:1", token=TOKEN)
    assert TOKEN in page.text
    assert "A token is saved" not in page.text
    assert "no-store" in page["Cache-Control"]
    site.save("attachedpool/add/", name="campus", collector="127.0.0.1:1", token=TOKEN)
    path = f"attachedpool/{AttachedPool.objects.get().id}/change/"
    for page in (site.get(path), site.post(path, name="Campus!")):
        assert TOKEN not in page.text
        assert "A token is saved" in page.text


def test_an_owners_token_outlasts_an_error(site, campus):
    page = site.post("poolowner/add/", pool=campus.id, name="anne", token=TOKEN)
    assert "and not of anne" in page.text
    assert TOKEN in page.text
    assert not PoolOwner.objects.exists()


def test_a_new_users_password_outlasts_another_fields_error(site):
    passwords = dict.fromkeys(("password1", "password2"), "tide tables 42")
    page = site.post("user/add/", username="no spaces", role="user", **passwords)
    assert page.text.count('value="tide tables 42"') == 2


def test_a_valid_form_whose_saving_is_refused_comes_back_as_typed(site, outsider):
    User.objects.filter(id=outsider.id).update(is_active=False)
    page = site.post("token/add/", name="nightly build", user=outsider.id, days=7)
    assert "is disabled, and so can have no token" in page.text
    assert 'value="nightly build"' in page.text
    assert not Token.objects.exists()
