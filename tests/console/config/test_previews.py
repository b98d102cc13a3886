"""No way through the admin site changes a rule or a quota unseen, or saves other than what was previewed."""

import pytest

from scheduler.config.export import all_knobs
from scheduler.models import AccountingGroup, Setting, SiteRule
from scheduler.operations.config import snapshots

SITE = """SUBMIT_REQUIREMENT_NAMES = Project, Size
SUBMIT_REQUIREMENT_Project = Project isnt undefined
SUBMIT_REQUIREMENT_Project_IS_WARNING = true
SUBMIT_REQUIREMENT_Size = RequestCpus < 9
GROUP_NAMES = ocean
GROUP_QUOTA_ocean = 4
GROUP_ACCEPT_SURPLUS = true
"""
PROJECT = {
    "kind": "submit",
    "name": "Project",
    "expression": "Project isnt undefined",
    "warn_only": "on",
    "position": 1,
}


@pytest.fixture
def rule(grid):
    grid.configure(SITE)
    return f"siterule/{SiteRule.objects.get(name='Project').id}/"


@pytest.mark.parametrize(
    "edit",
    [{"warn_only": ""}, {"name": "Named"}, {"reason": '"Name it"'}, {"position": 3}, {"expression": "true"}],
    ids=lambda edit: next(iter(edit)),
)
def test_every_edit_of_a_rule_is_previewed(site, rule, edit):
    before = all_knobs()
    preview = site.post(f"{rule}change/", **PROJECT | edit).context["preview"]
    assert all_knobs() == before
    site.post(f"{rule}change/", **PROJECT | edit, previewed=preview.digest)
    assert all_knobs() != before


def test_a_warning_that_becomes_a_refusal_shows_whose_jobs_it_would_refuse(site, grid, rule):
    grid.submit()
    page = site.post(f"{rule}change/", **PROJECT | {"warn_only": ""})
    assert "SUBMIT_REQUIREMENT_Project would refuse 1 job" in page.text


def test_a_second_rule_with_the_same_expression_is_previewed(site, rule):
    assert site.post("siterule/add/", **PROJECT | {"name": "Again"}).context["preview"].rule_effects
    assert not SiteRule.objects.filter(name="Again")


def test_moving_the_unnamed_rule_is_previewed_though_no_knob_changes(site, grid):
    grid.configure("SYSTEM_PERIODIC_HOLD = false\nSYSTEM_PERIODIC_HOLD_NAMES = A\nSYSTEM_PERIODIC_HOLD_A = 0")
    path = f"siterule/{SiteRule.objects.get(name='').id}/change/"
    page = site.post(path, kind="hold", expression="false", position=0)
    assert "SYSTEM_PERIODIC_HOLD, SYSTEM_PERIODIC_HOLD_A" in page.text


def test_an_edit_after_the_preview_is_previewed_in_its_turn_even_with_no_effects(site, grid, rule):
    path = f"accountinggroup/{AccountingGroup.objects.get().id}/change/"
    digest = site.post(path, name="ocean", quota=5).context["preview"].digest
    page = site.post(path, name="ocean", quota=4, members=grid.owner.id, previewed=digest)
    assert "not the change that you previewed" in page.text
    assert not AccountingGroup.objects.get().members.exists()


@pytest.mark.parametrize("model", [SiteRule, Setting])
def test_deleting_the_ticked_rows_is_previewed(site, rule, model):
    path = f"{model._meta.model_name}/"
    ticked = {"action": "delete_selected", "_selected_action": [row.id for row in model.objects.all()]}
    preview = site.post(path, **ticked).context["preview"]
    assert preview.has_effects
    site.post(path, **ticked, post="yes")
    assert model.objects.exists()
    site.post(path, **ticked, post="yes", previewed=preview.digest)
    assert not model.objects.exists()


def test_a_rule_that_was_changed_after_the_preview_is_not_deleted(site, grid, rule):
    digest = site.get(f"{rule}delete/").context["preview"].digest
    grid.configure("SUBMIT_REQUIREMENT_Project = true")
    (said,) = site.save(f"{rule}delete/", post="yes", previewed=digest)
    assert said.startswith("Nothing was deleted")
    assert SiteRule.objects.filter(name="Project").exists()


def test_a_restore_is_previewed_again_if_the_configuration_has_changed(site, grid, rule):
    path = f"configurationsnapshot/{snapshots.take('then', grid.admin).id}/restore/"
    digest = site.get(path).context["preview"].digest
    grid.configure("GROUP_QUOTA_ocean = 9")
    assert "- GROUP_QUOTA_ocean = 9" in site.post(path, previewed=digest).text
    assert AccountingGroup.objects.get().quota == 9


def test_a_rule_cannot_be_made_as_a_plain_setting(site):
    page = site.post("setting/add/", name="system_periodic_remove", value="true")
    assert "kept with the site rules" in page.text
