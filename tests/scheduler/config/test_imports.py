from pathlib import Path

import pytest

from caraway.errors import BadInput, Conflict, NotAllowed, NotFound
from scheduler.config import knobs
from scheduler.config.checks import quota_warnings
from scheduler.config.export import all_knobs, as_text, value_of
from scheduler.execution.slot_layout import SlotConfig
from scheduler.models import (
    AccountingGroup,
    ConcurrencyLimit,
    ConfigurationChange,
    ConfigurationSnapshot,
    MachineTag,
    SiteRule,
    UserPriority,
)
from scheduler.operations.config import snapshots
from scheduler.operations.config.imports import import_file, import_text, set_knobs
from scheduler.operations.config.priorities import set_priority

pytestmark = pytest.mark.django_db

SITE = Path(__file__).with_name("site.conf").read_text()


@pytest.fixture
def start(tmp_path):
    """Read a file as `caraway up --config` does."""

    def read(text):
        (tmp_path / "site.conf").write_bytes(text.encode())
        return import_file(tmp_path / "site.conf", None)

    return read


def test_knobs_have_defaults_and_see_a_change_at_once(admin, django_assert_num_queries):
    assert knobs().number("PRIORITY_HALFLIFE") == 86400
    import_text("priority_halflife = 2 * $(HOUR)\nGROUP_AUTOREGROUP = True", admin)
    with django_assert_num_queries(1):
        now = knobs()
    assert (now.number("PRIORITY_HALFLIFE"), now.flag("group_autoregroup")) == (7200, True)


def test_a_file_fills_the_tables_and_lists_what_it_ignored(start):
    assert start(SITE) == ["CONDOR_HOST", "GROUP_QUOTA_unlisted", "use ROLE : Personal"]
    groups = AccountingGroup.objects.values_list(
        "name", "parent__name", "quota", "fraction", "accept_surplus"
    )
    assert list(groups) == [
        ("ice", None, None, 0.25, None),
        ("ocean", None, 8, None, None),
        ("ocean.deep", "ocean", None, 0.75, True),
    ]
    assert {str(limit): limit.size for limit in ConcurrencyLimit.objects.all()} == {"solver": 2, "db.*": 5}
    assert [(rule.knob, rule.expression) for rule in SiteRule.objects.all()] == [
        ("SYSTEM_PERIODIC_HOLD", "JobStatus == 2 && NumJobStarts > 10"),
        ("SUBMIT_REQUIREMENT_Modest", "RequestMemory <= 4096"),
    ]
    assert UserPriority.objects.values_list("submitter", "factor", "ceiling").get() == ("ann", 500, 4)


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param("\ufeff" + SITE.replace("\n", "\r\n"), id="on Windows"),
        pytest.param(SITE.replace(" = ", "\t=\t").replace("\n", "  \n\n"), id="with tabs and blank lines"),
        pytest.param(SITE.replace("GROUP_", "group_").replace("_LIMIT", "_limit"), id="in other letter case"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(start, grid, saved):
    start(SITE)
    node = grid.join().machine
    MachineTag.objects.get().machines.add(node)

    def meaning():
        tables = {name: text for name, text in all_knobs().items() if not name.startswith("TAG_")}
        return tables, SlotConfig.load().layout_of(node)

    clean = meaning()
    import_text(f"{saved}\nTAG_MACHINES_solver = {node.name}", grid.admin, replace=True)
    assert meaning() == clean


def test_an_export_reads_back_as_the_same_configuration(admin):
    import_text(SITE + '\nSYSTEM_PERIODIC_HOLD_REASON = "costs $(DOLLAR)(much)"', admin)
    whole = all_knobs()
    import_text("", admin, replace=True)
    assert all_knobs() == {}
    import_text(as_text(whole), admin)
    assert all_knobs() == whole
    assert SiteRule.objects.get(kind="hold").reason == '"costs $(much)"'


def test_a_restart_keeps_later_edits_and_applies_only_what_changed_in_the_file(start, admin):
    start(SITE)
    set_knobs({"SOLVER_LIMIT": "9"}, admin)
    start(SITE)
    assert ConfigurationChange.objects.count() == 2
    start(SITE.replace("CORES = 8", "CORES = 6").replace("PRIORITY_HALFLIFE", "# PRIORITY_HALFLIFE"))
    values = [value_of(name) for name in ("SOLVER_LIMIT", "GROUP_QUOTA_ocean", "PRIORITY_HALFLIFE")]
    assert values == ["9", "6", "86400"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("GROUP_QUOTA_ocean = -1", "A quota cannot be negative"),
        ("GROUP_QUOTA_DYNAMIC_ice = 25", "write 0.25 for a quarter"),
        ("GROUP_QUOTA_ocean = lots", "must be a number"),
        ("GROUP_NAMES = $(GROUP_NAMES), land.hill", "needs a group named land"),
        ("GROUP_NAMES = ocean.deep", "lists a subgroup of ocean"),
        ("SOLVER_LIMIT = -2", "A limit cannot be negative"),
        ("SOLVER_LIMIT = 2 # seats", "A comment needs a line of its own"),
        ("START = Memory >", "not a valid expression"),
        ("SYSTEM_PERIODIC_REMOVE = (", "not a valid expression"),
        ("PRIORITY_HALFLIFE = 0", "must be above zero"),
        ("GROUP_AUTOREGROUP = maybe", "must be true or false"),
        ("USER_PRIORITIES = ann floor=5 ceiling=2", "floor cannot be above"),
        ("TAG_SETTINGS_gpu = RANK = 1 +", "In the tag gpu"),
        ("include : /etc/hostname", "works only in a file"),
    ],
)
def test_a_fault_is_refused_with_its_line_and_changes_nothing(admin, line, cause):
    import_text(SITE, admin)
    before = all_knobs()
    with pytest.raises(BadInput, match=cause) as refusal:
        import_text(f"NEGOTIATOR_INTERVAL = 9\n{line}", admin)
    assert refusal.value.line == 2
    assert all_knobs() == before


def test_each_change_is_kept_with_who_and_a_diff(admin):
    set_knobs({"SOLVER_LIMIT": "2"}, admin)
    set_knobs({"solver_limit": "3"}, admin)
    set_knobs({"SOLVER_LIMIT": "3"}, admin)
    set_knobs({"SOLVER_LIMIT": None}, admin)
    assert list(ConfigurationChange.objects.order_by("id").values_list("actor", "diff")) == [
        (admin.username, "+ SOLVER_LIMIT = 2"),
        (admin.username, "- SOLVER_LIMIT = 2\n+ SOLVER_LIMIT = 3"),
        (admin.username, "- SOLVER_LIMIT = 3"),
    ]
    with pytest.raises(NotFound):
        value_of("SOLVER_LIMIT")


def test_a_snapshot_puts_everything_back_and_can_itself_be_undone(admin):
    import_text(SITE, admin)
    snapshot, whole = snapshots.take("term", admin), all_knobs()
    import_text("GROUP_NAMES = land\nGPU_LIMIT = 1", admin, replace=True)
    replaced = all_knobs()
    snapshots.restore(snapshot, admin)
    assert all_knobs() == whole
    snapshots.restore(ConfigurationSnapshot.objects.get(name__startswith="Before restoring term"), admin)
    assert all_knobs() == replaced
    with pytest.raises(Conflict):
        snapshots.take("term", admin)


def test_quotas_past_their_parent_are_accepted_with_a_warning(admin):
    import_text(
        "GROUP_NAMES = a, a.x, a.y, b, c\nGROUP_QUOTA_a = 4\nGROUP_QUOTA_a.x = 3\nGROUP_QUOTA_a.y = 3\n"
        "GROUP_QUOTA_DYNAMIC_b = 0.75\nGROUP_QUOTA_DYNAMIC_c = 0.5",
        admin,
    )
    assert quota_warnings() == [
        "The dynamic quotas at the top sum to 1.25, so they are scaled down to 1.",
        "The static quotas under a sum to 6 and a has 4, so they cannot all be met at once.",
    ]


def test_a_priority_that_is_all_defaults_has_no_row(admin):
    set_priority("ann", admin, factor=200)
    assert value_of("USER_PRIORITIES") == "ann factor=200"
    set_priority("ann", admin, factor=None)
    assert not UserPriority.objects.exists()


def test_only_an_admin_changes_the_configuration(operator):
    with pytest.raises(NotAllowed):
        import_text("NUM_CPUS = 1", operator)


@pytest.mark.parametrize(("text", "warned"), [
    ("UID_DOMAIN = $(FULL_HOSTNAME)", ["$(FULL_HOSTNAME) counts as machine"]),
    ("CORES = $(DETECTED_CPUS)\nSOLVER_LIMIT = $(CORES)", ["$(DETECTED_CPUS) counts as 64"]),
    ("if $(DETECTED_MEMORY) > 16\nNUM_CPUS = 2\nendif", ["$(DETECTED_MEMORY) counts as 262144"]),
    ("CORES = $(DETECTED_CPUS)\nNUM_CPUS = $(CORES) - 1", []),
])  # fmt: skip
def test_a_fact_of_a_machine_draws_a_warning_where_there_is_no_machine(admin, start, caplog, text, warned):
    assert [it.partition(" outside")[0] for it in import_text(text, admin).warnings] == warned
    start(text)
    assert all(it in caplog.text for it in warned)
    assert ("counts as" in caplog.text) == bool(warned)


def test_a_knob_may_compute_from_one_that_was_set_earlier(admin):
    set_knobs({"BASE": "50"}, admin)
    set_knobs({"MAX_JOBS_PER_OWNER": "$INT($(BASE) * 2)"}, admin)
    assert knobs().number("MAX_JOBS_PER_OWNER") == 100


def test_a_knob_whose_macros_come_to_nothing_has_its_default_and_not_zero(admin):
    import_text("RESERVED_SPOOL_MB = $(TYPO)\nNUM_CPUS = $(TYPO)", admin)
    assert knobs().number("RESERVED_SPOOL_MB") == 100
    with pytest.raises(BadInput, match="must be a number"):
        import_text("HISTORY_RETENTION_DAYS = false", admin)


def test_a_name_added_to_a_list_brings_its_own_knobs_and_none_that_an_admin_deleted(start, admin):
    rest = "GROUP_QUOTA_ice = 4\nGROUP_QUOTA_open_sea = 2\nSYSTEM_PERIODIC_REMOVE = false\nSOLVER_LIMIT = 2\n"
    start(f"GROUP_NAMES = ice\n{rest}")
    set_knobs({"SYSTEM_PERIODIC_REMOVE": None, "SOLVER_LIMIT": None, "GROUP_QUOTA_DYNAMIC_ice": "0.5"}, admin)
    start(f"GROUP_NAMES = ice, open_sea\n{rest}")
    assert all_knobs() == {
        "GROUP_NAMES": "ice, open_sea",
        "GROUP_QUOTA_DYNAMIC_ice": "0.5",
        "GROUP_QUOTA_open_sea": "2",
    }


def test_a_group_or_a_rule_may_have_a_name_that_ends_in_limit(admin):
    import_text("GROUP_NAMES = no_limit\nGROUP_QUOTA_no_limit = 4", admin)
    import_text("SYSTEM_PERIODIC_HOLD_NAMES = Time_Limit\nSYSTEM_PERIODIC_HOLD_Time_Limit = false", admin)
    assert (AccountingGroup.objects.get().quota, SiteRule.objects.get().name) == (4, "Time_Limit")
    assert not ConcurrencyLimit.objects.exists()


def test_another_change_leaves_the_unnamed_rule_in_its_place(admin):
    for position, name in enumerate(("", "Late"), 1):
        SiteRule.objects.create(kind="hold", name=name, expression="false", position=position)
    set_knobs({"EMAIL_DOMAIN": "lab.test"}, admin)
    assert [rule.name for rule in SiteRule.objects.all()] == ["", "Late"]
