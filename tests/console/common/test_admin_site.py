import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduler.models import AttachedPool, Job, Machine, PoolOwner, State, Token, User
from scheduler.operations.config import snapshots
from tests.support.fake_pool import SLEEPER

MODELS = list(apps.get_app_config("scheduler").get_models())
BUSY = """GROUP_NAMES = ocean
GROUP_ACCEPT_SURPLUS = true
SOLVER_LIMIT = 9
USER_PRIORITIES = ada factor=5
SYSTEM_PERIODIC_HOLD = false
TAG_ATTRIBUTES_fast = Fast = true
"""


def test_every_model_has_a_list_and_a_page_for_each_row(site, grid):
    grid.configure(BUSY)
    grid.join()
    grid.submit(f"{SLEEPER}queue 5")
    grid.negotiate()
    snapshots.take("now", grid.admin)
    front_page, records = site.get("/admin/").text, site.get("/admin/records/").text
    for model in MODELS:
        name = model._meta.model_name
        assert site.url(f"{name}/") in front_page + records
        assert site.get(f"{name}/").status_code == site.get(f"{name}/?q=1").status_code == 200, name
        for row in model.objects.all()[:1]:
            assert site.get(f"{name}/{row.pk}/change/").status_code == 200, name


@pytest.mark.parametrize("path", ["", "import/", "export/", "settings/pool/", "scheduler/job/"])
def test_only_an_admin_gets_in(client, operator, path):
    assert client.get(f"/admin/{path}", follow=True).request["PATH_INFO"] == "/sign-in/"
    client.force_login(operator)
    assert client.get(f"/admin/{path}", follow=True).status_code == 403


@pytest.mark.parametrize("model", ["job", "submission", "cluster", "event"])
def test_what_the_ledger_writes_cannot_be_edited(site, grid, model):
    grid.submit()
    key = apps.get_model("scheduler", model).objects.first().pk
    for path in ("add/", f"{key}/change/", f"{key}/delete/"):
        assert site.post(f"{model}/{path}", post="yes").status_code == 403


def test_job_actions_are_everyones_operations(site, grid):
    grid.join()
    grid.submit(f"{SLEEPER}queue 3")
    grid.negotiate()
    grid.act("hold", "1.2")
    keys = list(Job.objects.values_list("id", flat=True))
    said = site.save("job/", action="hold", reason="Disk swap", _selected_action=keys)
    assert said == ["Held 2 jobs.", "Skipped 1. Cannot hold a job that is held."]
    assert grid.job("1.0").hold_reason == "Disk swap (by user admin)"
    assert grid.job("1.0").run.stopping


def test_removing_asks_first_and_keeps_to_the_search(site, grid):
    grid.submit(f"{SLEEPER}queue 150")
    grid.submit()
    chosen = {"action": "remove", "select_across": 1, "index": 0, "_selected_action": grid.job("1.0").id}
    assert "Remove 150 jobs?" in site.post("job/?q=1", **chosen).text
    assert not Job.objects.filter(state=State.REMOVED).exists()
    assert site.save("job/?q=1", **chosen, confirmed="yes") == ["Removed 150 jobs."]
    assert grid.job("2.0").state == State.IDLE


def test_an_action_on_a_submission_reaches_its_jobs(site, grid):
    submission = grid.submit(f"{SLEEPER}queue 2").submission
    assert site.save("submission/", action="hold", _selected_action=submission.id) == ["Held 2 jobs."]


def test_a_long_list_is_paged_by_id_and_never_counted(site, grid):
    grid.submit(f"{SLEEPER}queue 250")
    path, seen = "", []
    while path is not None:
        with CaptureQueriesContext(connection) as queries:
            answer = site.get(f"job/{path}")
        assert len(queries) == 4
        assert not any("COUNT(" in query["sql"] or "OFFSET" in query["sql"] for query in queries)
        seen += [job.proc for job in answer.context["cl"].result_list]
        path = answer.context.get("older")
    assert seen == list(reversed(range(250)))


def test_a_user_is_given_a_role_and_an_account(site):
    secret = {"password1": "tide tables 42", "password2": "tide tables 42"}
    site.save("user/add/", username="eve", role="operator", unix_account="eve", **secret)
    eve = User.objects.get(username="eve")
    assert (eve.role, eve.unix_account, eve.check_password("tide tables 42")) == ("operator", "eve", True)
    site.save(f"user/{eve.id}/password/", password1="ice cores 77", password2="ice cores 77")
    assert User.objects.get(username="eve").check_password("ice cores 77")
    site.save(f"user/{eve.id}/change/", role="admin", is_active="on")
    assert User.objects.get(username="eve").role == "admin"


def test_an_admin_cannot_lock_themselves_out(site, admin):
    for fields in ({"role": "user", "is_active": "on"}, {"role": "admin"}):
        assert "cannot lock yourself out" in site.post(f"user/{admin.id}/change/", **fields).text
    assert site.post(f"user/{admin.id}/delete/", post="yes").status_code == 403


def test_only_a_user_with_no_records_can_be_deleted(site, grid, outsider):
    grid.submit()
    assert "Its jobs" in site.post(f"user/{grid.owner.id}/delete/", post="yes").text
    site.save(f"user/{outsider.id}/delete/", post="yes")
    assert set(User.objects.values_list("username", flat=True)) == {"ada", "admin"}


def test_a_new_machine_comes_with_a_token_that_is_shown_once(site):
    page = site.post("machine/add/", name="node7", file_system_domain="lab")
    secret = page.context["secret"]
    assert f"CARAWAY_AGENT_TOKEN={secret} caraway agent --url http://testserver --allow-http" in page.text
    token = Token.objects.with_secret(secret).get()
    assert (token.machine.name, token.machine.domain) == ("node7", "lab")
    assert secret not in site.get(f"token/{token.id}/change/").text
    assert "already a machine named" in site.post("machine/add/", name="NODE7").text
    assert site.save("token/", action="revoke", _selected_action=token.id) == ["Revoked 1 token."]
    assert not Token.objects.with_secret(secret).exists()
    site.save(f"machine/{token.machine_id}/delete/", post="yes")
    assert not Machine.objects.exists()


def test_a_token_is_for_a_user_or_a_machine(site, owner):
    assert "Choose a user or a machine" in site.post("token/add/", name="ci").text
    secret = site.post("token/add/", name="ci", user=owner.id, days=2, read_only="on").context["secret"]
    token = Token.objects.with_secret(secret).get()
    assert (token.user, token.read_only) == (owner, True)
    assert token.expires_at - token.created_at == pytest.approx(2 * 86400, abs=60)


def test_the_mapping_of_a_disabled_user_still_shows_them(site, outsider):
    pool = AttachedPool.objects.create(name="campus", collector="127.0.0.1:1", mirrored=False)
    mapping = PoolOwner.objects.create(pool=pool, name="bob", user=outsider)
    User.objects.filter(id=outsider.id).update(is_active=False)
    page = site.get(f"poolowner/{mapping.id}/change/").text
    assert f'<option value="{outsider.id}" selected>' in page
