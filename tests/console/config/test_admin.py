import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from caraway.errors import Conflict
from scheduler.config import knobs
from scheduler.config.export import all_knobs
from scheduler.models import (
    AccountingGroup,
    ConfigurationChange,
    ConfigurationSnapshot,
    MachineTag,
    Setting,
    SiteRule,
    State,
)
from tests.support.fake_pool import SLEEPER

TREE = "GROUP_NAMES = ocean, ocean.deep, ice\nGROUP_QUOTA_ocean = 4\nGROUP_QUOTA_ice = 2"


def group(name):
    return AccountingGroup.objects.get(name=name)


def group_form(name):
    return f"accountinggroup/{group(name).id}/change/"


def test_a_quota_change_shows_each_share_before_it_is_saved(site, grid):
    grid.configure(f"{TREE}\nGROUP_ACCEPT_SURPLUS_ice = true")
    grid.join(cpus=12)
    for name in ("ocean", "ice"):
        grid.submit(f"{SLEEPER}accounting_group = {name}\nqueue 20")
    grid.negotiate()
    preview = site.post(group_form("ocean"), name="ocean", quota=7).context["preview"]
    shares = {
        it.group: (it.quota_before, it.quota_after, it.share_before, it.share_after) for it in preview.shares
    }
    assert (shares["ocean"], shares["ice"]) == ((4, 7, 4, 7), (2, 2, 8, 5))
    assert group("ocean").quota == 4

    site.post(group_form("ocean"), name="ocean", quota=9, previewed=preview.digest)
    assert group("ocean").quota == 4, "that is not the change that was previewed"
    site.post(group_form("ocean"), name="ocean", quota=7, previewed=preview.digest)
    change = ConfigurationChange.objects.first()
    assert (change.actor, change.summary) == ("admin", "Changed the accounting group ocean")
    assert change.diff == "- GROUP_QUOTA_ocean = 4\n+ GROUP_QUOTA_ocean = 7"


def test_the_preview_of_a_new_group_counts_the_jobs_that_already_name_it(site, grid):
    grid.join(cpus=4)
    grid.submit(f"{SLEEPER}accounting_group = land\nqueue 9")
    grid.negotiate()
    preview = site.post("accountinggroup/add/", name="land", fraction=0.5).context["preview"]
    assert [(it.group, it.demand, it.share_after) for it in preview.shares] == [
        ("<none>", 9, 2),
        ("land", 9, 2),
    ]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"quota": -1}, "A quota cannot be negative"),
        ({"quota": "nan"}, "Enter a number"),
        ({"fraction": 1.5}, "write 0.25 for a quarter"),
        ({"quota": 1, "fraction": 0.5}, "not both"),
        ({"parent": "ocean.deep"}, "a loop in the tree"),
        ({"parent": "ocean"}, "a loop in the tree"),
        ({"name": "ICE"}, "already a group of this name"),
        ({"name": "land.hill"}, "needs a group named land"),
        ({"name": "land.hill", "parent": "ice"}, "under land, and not under ice"),
        ({"name": "o" * 148}, "at most 150 characters"),
    ],
)
def test_a_faulty_group_is_refused_with_the_cause(site, grid, fields, cause):
    grid.configure(TREE)
    before = all_knobs()
    parent = {"parent": group(fields["parent"]).id} if "parent" in fields else {}
    assert cause in site.post(group_form("ocean"), **{"name": "ocean"} | fields | parent).text
    assert all_knobs() == before


def test_a_group_moves_with_its_subgroups_by_name_or_by_parent(site, grid):
    grid.configure(TREE)
    site.save(group_form("ocean"), name="ocean", parent=group("ice").id)
    assert all_knobs()["GROUP_NAMES"] == "ice, ice.ocean, ice.ocean.deep"
    site.save(group_form("ice.ocean.deep"), name="ice.deep", parent=group("ice.ocean").id)
    site.save(group_form("ice.ocean"), name="ice.ocean")
    assert all_knobs()["GROUP_NAMES"] == "ice, ice.deep, ocean"


def test_quotas_past_their_parent_are_saved_with_a_warning(site, grid):
    grid.configure(TREE)
    said = site.save("accountinggroup/add/", name="ocean.coast", quota=6, members=grid.owner.id)
    assert "The static quotas under ocean sum to 6 and ocean has 4" in said[0]
    assert all_knobs()["GROUP_MEMBERS_ocean.coast"] == "ada"


def test_deleting_a_group_is_previewed_and_recorded(site, grid):
    grid.configure(TREE)
    path = f"accountinggroup/{group('ice').id}/delete/"
    page = site.get(path)
    assert "- GROUP_QUOTA_ice = 2" in page.text
    site.save(path, post="yes", previewed=page.context["preview"].digest)
    assert ConfigurationChange.objects.first().summary == "Deleted the accounting group ice"


@pytest.mark.parametrize(
    ("kind", "expression", "acted_on"),
    [
        ("hold", "ProcId < 2", ["1.1"]),
        ("remove", "ProcId < 2", ["1.0", "1.1"]),
        ("release", "true", ["2.0"]),
        ("submit", "ProcId < 2", ["1.2"]),
        ("hold", r'regexp("^a\.b$", Site)', ["1.2"]),
    ],
)
def test_a_rule_shows_the_jobs_that_it_would_act_on(site, grid, kind, expression, acted_on):
    grid.submit(f'{SLEEPER}+Site = "a$(mark)b"\nqueue mark in (x, y, .)')
    grid.submit(f"{SLEEPER}hold = true\nqueue")
    grid.act("hold", "1.0")
    if kind == "remove":
        grid.act("remove", "2.0")
    fields = {"kind": kind, "name": "Mine", "expression": expression, "position": 1}
    (effect,) = site.post("siterule/add/", **fields).context["preview"].rule_effects
    assert [job for job, _ in effect.examples] == acted_on
    assert not SiteRule.objects.exists()

    site.save("siterule/add/", **fields)
    before = {label: grid.job(label).state for label in ("1.0", "1.1", "1.2", "2.0")}
    grid.sweep()
    changed = [label for label, state in before.items() if grid.job(label).state != state]
    assert changed == ([] if kind == "submit" else acted_on)


def test_a_rule_that_does_not_parse_is_refused(site):
    answer = site.post("siterule/add/", kind="hold", expression="true", reason="too long!", position=1)
    assert "SYSTEM_PERIODIC_HOLD_REASON = too long! is not a valid expression" in answer.text


def test_a_tag_reaches_a_machine_that_is_already_connected(site, grid):
    node = grid.join().machine
    grid.submit(f"{SLEEPER}requirements = TARGET.HasSolver\nqueue")
    grid.negotiate()
    assert grid.job("1.0").state == State.IDLE
    said = site.save(
        "machinetag/add/", name="solver", attributes="HasSolver = true\r\n", settings="STRAT = true"
    )
    assert said[0] == "These settings have no effect on a machine: STRAT."
    site.save("machine/", action=f"add_{MachineTag.objects.get().id}", _selected_action=node.id)
    grid.negotiate()
    assert grid.job("1.0").state == State.RUNNING


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"attributes": "HasSolver"}, "line 1: Expected NAME = value"),
        ({"attributes": "Rack = north wing"}, "Rack = north wing is not a valid expression"),
        ({"settings": "SLOT_TYPE_1 = cpus=64"}, "This does not fit the machine node1"),
    ],
)
def test_a_faulty_tag_is_refused_with_the_cause(site, grid, fields, cause):
    assert cause in site.post("machinetag/add/", name="t", machines=grid.join().machine.id, **fields).text
    assert not MachineTag.objects.exists()


def test_a_machines_domain_and_role_reach_it_with_no_restart(site, grid):
    agent = grid.join()
    site.save(f"machine/{agent.machine.id}/change/", file_system_domain="lab", is_access_point="on")
    assert agent.machine.slots.get().ad["FileSystemDomain"] == '"lab"'
    with pytest.raises(Conflict):
        agent.beat()
    agent.connect()
    assert agent.machine.is_access_point


def test_a_section_of_settings_saves_only_what_was_edited(site, grid):
    grid.configure("DEFAULT_PRIO_FACTOR = 7\nRESERVATION_DELAY = 60")  # the first, after the page was opened
    path, cleared = "/admin/settings/negotiation/", {"initial-RESERVATION_DELAY": "60"}
    answer = site.post(path, PREEMPTION_RANK="1 +", **cleared)
    assert "is not a valid expression" in answer.context["form"].errors["PREEMPTION_RANK"][0]
    site.save(path, PRIORITY_HALFLIFE="2 * $(HOUR)", **cleared)
    assert all_knobs() == {"DEFAULT_PRIO_FACTOR": "7", "PRIORITY_HALFLIFE": "2 * $(HOUR)"}


def test_a_setting_is_checked_and_cannot_be_deleted_from_under_another(site, grid):
    assert "kept with the concurrency limits" in site.post("setting/add/", name="A_LIMIT", value="2").text
    assert "must be true or false" in site.post("setting/add/", name="GROUP_AUTOREGROUP", value="2x").text
    grid.configure("DAYS = 2\nPRIORITY_HALFLIFE = $(DAYS) * 86400")
    answer = site.client.get(site.url(f"setting/{Setting.objects.get(name='DAYS').id}/delete/"), follow=True)
    assert "PRIORITY_HALFLIFE must be a number" in answer.text
    assert knobs().number("PRIORITY_HALFLIFE") == 172800


def test_a_file_is_previewed_then_imported_and_exported(site):
    file = SimpleUploadedFile("site.conf", "\ufeffSOLVER_LIMIT = 2\r\nDAEMON_LIST = MASTER\r\n".encode())
    answer = site.post("/admin/import/", file=file)
    assert (answer.context["preview"].result.ignored, all_knobs()) == (["DAEMON_LIST"], {})
    text, digest = answer.context["form"]["text"].value(), answer.context["preview"].digest
    site.post("/admin/import/", text=text, previewed=digest)
    assert site.get("/admin/export/").text == "DAEMON_LIST = MASTER\nSOLVER_LIMIT = 2\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n\nNUM_CPUS = many", "line 3: NUM_CPUS must be a number"),
        ("NUM_CPUS = 2".encode("utf-16"), "not UTF-8 text"),
        (b"#" * 1_000_001, "at most 1,000,000 bytes"),
    ],
    ids=["bad value", "UTF-16", "too large"],
)
def test_a_faulty_file_is_refused_with_the_cause(site, content, cause):
    assert cause in site.post("/admin/import/", file=SimpleUploadedFile("site.conf", content)).text


def test_a_snapshot_is_taken_and_restored(site, grid):
    grid.configure("SOLVER_LIMIT = 2")
    site.save("configurationsnapshot/add/", name="Autumn term")
    grid.configure("SOLVER_LIMIT = 5")
    key = ConfigurationSnapshot.objects.get().id
    assert site.get(f"configurationsnapshot/{key}/download/").text == "SOLVER_LIMIT = 2\n"
    assert "+ SOLVER_LIMIT = 2" in site.get(f"configurationsnapshot/{key}/restore/").text
    assert site.save(f"configurationsnapshot/{key}/restore/") == ["Restored Autumn term."]
    assert all_knobs() == {"SOLVER_LIMIT": "2"}
