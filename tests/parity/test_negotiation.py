"""Which job gets which slot: matching, resources, limits, group quotas, fair share, preemption, draining."""

import time
from collections import Counter

import pytest

from benchmarks.handover import TWO_GROUPS
from benchmarks.pools import until
from tests.support.commands import IDLE, RUNNING, stays, submit

pytestmark = pytest.mark.long

# Without this, HTCondor lets the first submitter to match a partitionable slot fill all of it, quota or not.
STRICT = "CLAIM_PARTITIONABLE_LEFTOVERS = false\n"

planner_only = pytest.mark.once("the planner decides this, and it has no database")


def static_slots(count):
    return f"NUM_CPUS = {count}\nuse FEATURE : StaticSlots\n"


def sleepers(pool, work, count, *lines):
    head = ["executable = /bin/sleep", "arguments = 600", "should_transfer_files = NO"]
    return pool.submit("\n".join([*head, *lines, f"queue {count}"]), work)


def member(group, user="user"):
    return f"accounting_group = {group}\naccounting_group_user = {user}"


def running(pool, *clusters):
    counts = Counter(pool.rows("condor_q", "-constraint", "JobStatus == 2", "-af", "ClusterId"))
    return [counts[str(cluster)] for cluster in clusters]


def settles(pool, expected):
    """Each cluster comes to have this many jobs running, and then keeps exactly that many."""
    wanted, deadline = list(expected.values()), time.monotonic() + 40
    while running(pool, *expected) != wanted and time.monotonic() < deadline:
        time.sleep(0.25)
    stays(lambda: running(pool, *expected), wanted, 3)


def open_the_pool(pool):
    """Turn on a machine that was off, so that everything queued meanwhile competes for it at once."""
    if pool.kind.startswith("htcondor"):
        time.sleep(3)  # for its schedd to tell the negotiator of every submitter
    pool.run("condor_on", "-daemon", "startd")


def close_the_pool(pool):
    pool.run("condor_off", "-daemon", "startd")
    until(lambda: not pool.rows("condor_status", "-af", "Name"))


def set_factor(pool, user, factor):
    (domain,) = pool.rows("condor_config_val", "UID_DOMAIN")
    pool.run("condor_userprio", "-setfactor", f"{user}@{domain}", factor)


def unclaimed(pool):
    return pool.rows("condor_status", "-constraint", "PartitionableSlot", "-af", "Cpus", "Memory")


@pytest.mark.config("""NUM_CPUS = 4
HasSolver = true
Rack = "north"
STARTD_ATTRS = $(STARTD_ATTRS) HasSolver Rack
START = TARGET.Project =?= "tides"
""")
@planner_only
def test_job_and_machine_must_each_accept_the_other(pool, work):
    assert pool.rows("condor_status", "-af", "HasSolver", "Rack") == ["true north"]
    welcome = '+Project = "tides"'
    wrong_rack = sleepers(pool, work, 1, welcome, 'requirements = Rack == "south"')
    undefined = sleepers(pool, work, 1, welcome, "requirements = TARGET.HasMesher")
    unwelcome = sleepers(pool, work, 1, "requirements = HasSolver")
    both_agree = sleepers(pool, work, 1, welcome, 'requirements = HasSolver && Rack == "NORTH"')
    settles(pool, {wrong_rack: 0, undefined: 0, unwelcome: 0, both_agree: 1})


@pytest.mark.config(static_slots(4))
@planner_only
def test_rank_picks_the_best_of_the_slots_that_meet_the_requirements(pool, work):
    until(lambda: len(pool.rows("condor_status", "-af", "SlotID")) == 4)
    job = sleepers(pool, work, 1, "requirements = TARGET.SlotID != 4", "rank = TARGET.SlotID")
    settles(pool, {job: 1})
    assert until(
        lambda: pool.rows("condor_status", "-constraint", 'State == "Claimed"', "-af", "SlotID")
    ) == ["3"]


def test_a_partitionable_slot_lends_cpus_and_memory_and_gets_them_back(pool, work):
    until(lambda: unclaimed(pool) == ["16 64000"])
    job = sleepers(pool, work, 4, "request_cpus = 5", "request_memory = 2 GB")
    settles(pool, {job: 3})
    until(lambda: unclaimed(pool) == [f"1 {64000 - 3 * 2048}"])
    lent = ("condor_status", "-constraint", "DynamicSlot", "-af", "Cpus", "Memory", "State")
    until(lambda: pool.rows(*lent) == ["5 2048 Claimed"] * 3)

    pool.run("condor_rm", job)
    until(lambda: unclaimed(pool) == ["16 64000"] and not pool.rows(*lent))


def test_memory_limits_what_runs_and_a_job_that_does_not_fit_blocks_nobody(pool, work):
    too_wide = sleepers(pool, work, 1, "request_cpus = 17", "priority = 10")
    large = sleepers(pool, work, 3, "request_memory = 25 GB")
    small = sleepers(pool, work, 2, "request_memory = 1 GB")
    settles(pool, {too_wide: 0, large: 2, small: 2})


@pytest.mark.config("NUM_CPUS = 6\nNUM_SLOTS_TYPE_1 = 0\nNUM_SLOTS = 2")
@planner_only
def test_num_slots_splits_the_machine_and_no_job_spans_two_slots(pool, work):
    until(lambda: pool.rows("condor_status", "-af", "Cpus", "Memory") == ["3 32000"] * 2)
    too_wide = sleepers(pool, work, 1, "request_cpus = 4")
    fitting = sleepers(pool, work, 3, "request_cpus = 2")
    settles(pool, {too_wide: 0, fitting: 2})


@pytest.mark.config("NUM_CPUS = 4\nuse FEATURE : StaticSlots(1, 2)")
@planner_only
def test_static_slots_split_the_machine_evenly_and_run_one_job_each(pool, work):
    until(lambda: pool.rows("condor_status", "-af", "Cpus", "Memory") == ["2 32000"] * 2)
    too_wide = sleepers(pool, work, 1, "request_cpus = 3")
    narrow = sleepers(pool, work, 4)
    settles(pool, {too_wide: 0, narrow: 2})


@pytest.mark.config("NUM_CPUS = 8\nMACHINE_RESOURCE_Dongles = 5")
@planner_only
def test_a_custom_resource_is_counted_out_like_cpus(pool, work):
    wanting = sleepers(pool, work, 4, "request_dongles = 2")
    plain = sleepers(pool, work, 2)
    settles(pool, {wanting: 2, plain: 2})
    left = ("condor_status", "-constraint", "PartitionableSlot", "-af", "Dongles", "TotalDongles")
    until(lambda: pool.rows(*left) == ["1 5"])


@pytest.mark.config("NUM_CPUS = 12\nSOLVER_LIMIT = 2\nARCHIVE_LIMIT = 7")
def test_concurrency_limits_cap_running_jobs_and_pass_on_when_one_ends(pool, work):
    solver = sleepers(pool, work, 4, "concurrency_limits = solver")
    archive = sleepers(pool, work, 4, "concurrency_limits = Archive:3")
    unlimited = sleepers(pool, work, 3, "concurrency_limits = unlisted")
    settles(pool, {solver: 2, archive: 2, unlimited: 3})

    pool.run("condor_rm", f"{solver}.0")
    settles(pool, {solver: 2, archive: 2, unlimited: 3})


@pytest.mark.config(
    STRICT + "NUM_CPUS = 10\nGROUP_NAMES = ocean, ice\nGROUP_QUOTA_ocean = 4\nGROUP_QUOTA_ice = 2"
)
@planner_only
def test_static_quotas_cap_cpus_however_the_group_is_named_and_others_get_the_rest(pool, work):
    ocean = sleepers(pool, work, 5, member("ocean", "modeller"), "request_cpus = 2")
    ice = sleepers(pool, work, 5, '+AccountingGroup = "ice.driller"')
    settles(pool, {ocean: 2, ice: 2})
    assert pool.rows("condor_q", f"{ocean}.0", "-af", "AccountingGroup", "AcctGroup", "AcctGroupUser") == [
        "ocean.modeller ocean modeller"
    ]

    ungrouped = sleepers(pool, work, 6)
    settles(pool, {ocean: 2, ice: 2, ungrouped: 4})


@pytest.mark.config(
    STRICT
    + """NUM_CPUS = 16
GROUP_NAMES = ocean, ocean.deep, ocean.coast, ice
GROUP_QUOTA_DYNAMIC_ocean = 0.5
GROUP_QUOTA_DYNAMIC_ocean.deep = 0.75
GROUP_QUOTA_DYNAMIC_ocean.coast = 0.25
GROUP_QUOTA_DYNAMIC_ice = 0.25
"""
)
@planner_only
def test_a_dynamic_quota_is_a_fraction_of_the_parent(pool, work):
    deep, coast, ice = (
        sleepers(pool, work, 8, member(name)) for name in ("ocean.deep", "ocean.coast", "ice")
    )
    settles(pool, {deep: 6, coast: 2, ice: 4})


@pytest.mark.config(
    STRICT
    + """NUM_CPUS = 12
GROUP_NAMES = ocean, ice, land
GROUP_QUOTA_ocean = 4
GROUP_QUOTA_ice = 2
GROUP_QUOTA_land = 6
GROUP_ACCEPT_SURPLUS = true
"""
)
@planner_only
def test_unused_quota_is_shared_in_proportion_to_quota(pool, work):
    close_the_pool(pool)
    ocean, ice = (sleepers(pool, work, 12, member(name)) for name in ("ocean", "ice"))
    open_the_pool(pool)
    settles(pool, {ocean: 8, ice: 4})


@pytest.mark.config(
    STRICT
    + """NUM_CPUS = 12
GROUP_NAMES = ocean, ocean.deep, ocean.coast, ice
GROUP_QUOTA_ocean = 6
GROUP_QUOTA_ocean.deep = 2
GROUP_QUOTA_ocean.coast = 4
GROUP_QUOTA_ice = 6
GROUP_ACCEPT_SURPLUS_ocean.deep = true
"""
)
@planner_only
def test_a_subgroup_borrows_from_its_sibling_but_not_beyond_a_parent_that_takes_no_surplus(pool, work):
    coast = sleepers(pool, work, 1, member("ocean.coast"))
    settles(pool, {coast: 1})
    deep = sleepers(pool, work, 12, member("ocean.deep"))
    settles(pool, {coast: 1, deep: 5})


@pytest.mark.config(
    STRICT
    + """NUM_CPUS = 8
GROUP_NAMES = ocean, ice
GROUP_QUOTA_ocean = 2
GROUP_QUOTA_ice = 2
GROUP_AUTOREGROUP_ocean = true
"""
)
@planner_only
def test_autoregroup_lets_only_that_group_take_the_slots_left_over(pool, work):
    ice = sleepers(pool, work, 8, member("ice"))
    settles(pool, {ice: 2})
    ocean = sleepers(pool, work, 8, member("ocean"))
    settles(pool, {ice: 2, ocean: 6})


@pytest.mark.parametrize(
    "slots",
    [
        pytest.param("partitionable", marks=pytest.mark.config("NUM_CPUS = 20\n" + TWO_GROUPS)),
        pytest.param("static", marks=pytest.mark.config(static_slots(20) + TWO_GROUPS)),
    ],
)
@pytest.mark.once("tests/system/jobs/test_handover.py repeats this with a hundred cores")
def test_when_one_group_runs_out_of_jobs_every_slot_goes_to_the_other(pool, work, slots):
    gated = "until test -e gate; do sleep 0.5; done; sleep 2"  # or they might all end between two looks
    short = submit(pool, work, gated, '+AccountingGroup = "A2.user"', count=60)
    until(lambda: running(pool, short) >= [10])
    long = sleepers(pool, work, 20, '+AccountingGroup = "A1.user"')
    (work / "gate").touch()
    until(lambda: len(pool.rows("condor_history", short, "-af", "ProcId")) == 60, 90)

    settles(pool, {long: 20})
    claimed = ("condor_status", "-constraint", 'State == "Claimed"', "-af", "Activity", "AccountingGroup")
    until(lambda: [row.split("@")[0] for row in pool.rows(*claimed)] == ["Busy A1.user"] * 20)


@pytest.mark.parametrize(
    ("factors", "shares"),
    [pytest.param((1000, 1000), (6, 6), id="equal"), pytest.param((3000, 1000), (3, 9), id="three to one")],
)
@pytest.mark.config(STRICT + "NUM_CPUS = 12")
@planner_only
def test_users_share_the_pool_in_inverse_proportion_to_their_priority_factors(pool, work, factors, shares):
    close_the_pool(pool)
    clusters = []
    for user, factor in zip(("early", "late"), factors, strict=True):
        set_factor(pool, user, factor)
        clusters.append(sleepers(pool, work, 12, f"accounting_group_user = {user}"))
    open_the_pool(pool)
    until(lambda: sum(running(pool, *clusters)) == 12)
    assert running(pool, *clusters) == pytest.approx(list(shares), abs=1)  # a share may be rounded up


@pytest.mark.config(static_slots(2))
@planner_only
def test_by_default_a_better_priority_waits_and_takes_the_next_free_slot(pool, work):
    set_factor(pool, "bulk", 100000)
    bulk = sleepers(pool, work, 2, "accounting_group_user = bulk")
    settles(pool, {bulk: 2})
    urgent = sleepers(pool, work, 2, "accounting_group_user = urgent")
    settles(pool, {bulk: 2, urgent: 0})
    pool.run("condor_rm", f"{bulk}.0")
    settles(pool, {bulk: 1, urgent: 1})


@pytest.mark.config(static_slots(2) + "PREEMPTION_REQUIREMENTS = RemoteUserPrio > 2 * SubmitterUserPrio")
def test_preemption_requirements_let_a_better_priority_evict_a_job_which_runs_again_later(pool, work):
    set_factor(pool, "bulk", 100000)
    bulk = sleepers(pool, work, 2, "accounting_group_user = bulk", "log = bulk.log")
    settles(pool, {bulk: 2})
    until(lambda: (work / "bulk.log").read_text().count("\n001 (") == 2)
    urgent = sleepers(pool, work, 1, "accounting_group_user = urgent")
    settles(pool, {bulk: 1, urgent: 1})
    until(lambda: (work / "bulk.log").read_text().count("\n004 (") == 1)

    pool.run("condor_rm", urgent)
    until(lambda: sorted(pool.rows("condor_q", bulk, "-af", "JobStatus", "NumJobStarts")) == ["2 1", "2 2"])


@pytest.mark.config("NUM_CPUS = 2\nMAXJOBRETIREMENTTIME = 3600")
def test_a_draining_machine_lets_its_job_retire_and_takes_no_more_until_cancelled(pool, work):
    (machine,) = pool.rows("condor_status", "-af", "Machine")
    retiring = sleepers(pool, work, 1)
    settles(pool, {retiring: 1})
    pool.run("condor_drain", machine)
    waiting = sleepers(pool, work, 1)
    settles(pool, {retiring: 1, waiting: 0})

    pool.run("condor_rm", retiring)
    until(lambda: pool.rows("condor_status", "-af", "State") == ["Drained"])
    settles(pool, {waiting: 0})
    pool.run("condor_drain", "-cancel", machine)
    until(lambda: running(pool, waiting) == [1])


@pytest.mark.config("NUM_CPUS = 2")
def test_condor_off_requeues_the_running_job_and_condor_on_runs_it_again(pool, work):
    job = sleepers(pool, work, 1)

    def state():
        return pool.rows("condor_q", job, "-af", "JobStatus", "NumJobStarts")[0].split()

    until(lambda: state() == [RUNNING, "1"])
    close_the_pool(pool)
    until(lambda: state() == [IDLE, "1"])
    pool.run("condor_on", "-daemon", "startd")
    until(lambda: state() == [RUNNING, "2"])
