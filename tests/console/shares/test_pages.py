import pytest
from django.utils.html import strip_tags

from scheduler.negotiation import fair_share
from scheduler.negotiation.planner.plan import Cause
from scheduler.negotiation.why.words import TITLES
from tests.support.fake_pool import LOCKING, SLEEPER


@pytest.fixture
def busy(grid, client, outsider):
    grid.configure(
        "GROUP_NAMES = ocean, ocean.deep, ocean-b\nGROUP_QUOTA_DYNAMIC_ocean = 0.5\n"
        "GROUP_QUOTA_ocean.deep = 4\nSOLVER_LIMIT = 5\nCONCURRENCY_LIMIT_DEFAULT_db = 9"
    )
    grid.join(cpus=12)
    grid.submit(f"{SLEEPER}accounting_group = ocean.deep\nconcurrency_limits = db.main\nqueue 7")
    grid.submit(f"{SLEEPER}concurrency_limits = solver:2\nqueue 3", by=outsider)
    grid.negotiate()
    client.force_login(outsider)


def test_groups_come_in_tree_order_with_their_subgroups_figures(busy):
    assert [(it.name, it.depth, it.quota, it.used, it.waiting) for it in fair_share.groups()] == [
        ("<none>", 0, 12, 6, 4),
        ("ocean", 1, 6, 4, 3),
        ("ocean.deep", 2, 4, 4, 3),
        ("ocean-b", 1, 0, 0, 0),
    ]


def test_jobs_in_no_group_have_a_row_so_that_the_rows_add_up(busy, client):
    last = client.get("/sharing/").context["rows"][-1]
    it = last["standing"]
    assert (last["label"], it.quota, it.used, it.waiting) == ("In no group", 6, 2, 1)


def test_every_idle_job_waits_in_its_group_and_under_its_user(grid, client, owner):
    grid.configure("GROUP_NAMES = ocean")
    grid.submit(f"{SLEEPER}accounting_group = ocean\nrequest_cpus = 2\nmax_idle = 1\nqueue 5")
    grid.submit(f"{SLEEPER}queue 2")
    grid.act("edit", "2.1", attributes={"AccountingGroup": '"ocean.ada"'})
    grid.sweep()
    grid.negotiate()
    groups = [(it.name, it.idle_jobs, it.waiting) for it in fair_share.groups()]
    assert groups == [("<none>", 7, 12), ("ocean", 6, 11)]
    client.force_login(owner)
    rows = client.get("/sharing/users/").context["rows"]
    shown = [(row["standing"].user, row["which_jobs"], row["standing"].idle_jobs) for row in rows]
    assert shown == [("ada", "", 1), ("ada", "in ocean", 6)]


def test_usage_is_listed_by_person_and_a_name_that_is_no_account_is_marked(grid, clock, client, admin):
    grid.join()
    for line in ("nice_user = true", "accounting_group = tides", "accounting_group_user = visitor"):
        grid.submit(f"{SLEEPER}{line}\nqueue", by=admin)
    grid.negotiate()
    clock.move(3600)
    client.force_login(admin)
    for page in ("usage/?first=2000-01-01&last=2100-01-01", "users/"):
        text = " ".join(strip_tags(client.get(f"/sharing/{page}").text).split())
        assert ".admin" not in text
        assert "nice-user" not in text
        assert "visitor a name with no account" in text
        assert text.count("no account") == 1


def test_nice_jobs_hold_a_limit_under_their_owners_name(grid, client, owner):
    grid.configure("SOLVER_LIMIT = 1")
    grid.join()
    grid.submit(f"{SLEEPER}nice_user = true\nconcurrency_limits = solver\nqueue 2")
    grid.negotiate()
    client.force_login(owner)
    for address in ("/sharing/limits/", "/jobs/1.1/"):
        text = client.get(address).text
        assert "ada (nice jobs)" in text
        assert "nice-user.ada" not in text


def test_limits_name_their_holders(busy):
    assert [(it.name, it.size, it.holders) for it in fair_share.limits()] == [
        ("db.*", 9, []),
        ("db.main", 9, [fair_share.Holder("ocean.deep.ada", 4, 4)]),
        ("solver", 5, [fair_share.Holder("bob", 2, 4)]),
    ]


def test_a_cycle_shows_its_matches_and_refusals(busy, client):
    ((cycle, refusals),) = client.get("/sharing/cycles/").context["rows"]
    assert (cycle.matches, refusals) == (6, [(TITLES[Cause.QUOTA], 3), (TITLES[Cause.LIMIT], 1)])
    assert TITLES.keys() == set(Cause)


def test_users_can_be_found_and_chosen(busy, client):
    def shown(query):
        context = client.get(f"/sharing/users/?{query}").context
        return [row["standing"].name for row in context["rows"]], context["chosen"]["standing"].name

    assert shown("") == (["bob", "ocean.deep.ada"], "ocean.deep.ada")
    assert shown("user=bob&span=month") == (["bob", "ocean.deep.ada"], "bob")
    assert shown("q=OCEAN") == (["ocean.deep.ada"], "ocean.deep.ada")
    assert client.get("/sharing/users/?span=ever").status_code == 400


@pytest.mark.parametrize(
    ("page", "queries"),
    [("", 19), ("users/", 22 + LOCKING), ("limits/", 5), ("cycles/", 3), ("usage/", 7 + LOCKING)],
)
def test_a_page_takes_a_fixed_number_of_queries(busy, client, page, queries, django_assert_num_queries):
    with django_assert_num_queries(queries):
        assert client.get(f"/sharing/{page}").status_code == 200


@pytest.mark.parametrize("page", ["", "users/", "limits/", "cycles/", "usage/", "usage.csv"])
def test_a_page_needs_a_sign_in_and_copes_with_an_empty_pool(client, owner, page):
    assert client.get(f"/sharing/{page}").status_code == 302
    client.force_login(owner)
    assert client.get(f"/sharing/{page}").status_code == 200
