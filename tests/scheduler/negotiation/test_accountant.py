"""Whom a job is charged to. No spelling of a group gives a user a second share, or another user's."""

import time

import pytest

from caraway.errors import NotAllowed
from scheduler.accounts import usage
from scheduler.models import Run, Submitter, User, UserPriority
from scheduler.negotiation import why
from scheduler.negotiation.accountant import priorities
from scheduler.operations.config.priorities import reset_usage, set_priority
from tests.support.queue import running, submit

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def site(grid):
    grid.configure("GROUP_NAMES = ocean, ocean.deep\nGROUP_QUOTA_ocean = 12\nGROUP_QUOTA_ocean.deep = 4")
    grid.join(cpus=24, memory_mb=100_000)


def charged():
    return [tuple(run.submitter) for run in Run.objects.open().order_by("job")]


@pytest.mark.parametrize(
    "line",
    [
        "accounting_group = made-up",
        "accounting_group = g$(Process)",
        "accounting_group = made.up\naccounting_group_user = ada",
        '+AccountingGroup = "made-up.ada"',
        '+AccountingGroup = ".ada"',
        "nice_user = true",
        "accounting_group = NICE-USER.$(Process)",
    ],
)
def test_a_ceiling_holds_whatever_unlisted_group_a_job_names(grid, line):
    set_priority("ada", grid.admin, ceiling=2)
    submit(grid, 1)
    grid.negotiate()
    submit(grid, 3, line)
    grid.negotiate()
    assert len(running()) == 2
    answer = why.explain(grid.owner, grid.job("2.2"))
    assert (answer.cause, answer.subject) == ("ceiling", "ada")


def test_nice_jobs_that_came_first_count_against_the_ceiling(grid):
    set_priority("ada", grid.admin, ceiling=2)
    submit(grid, 3, "nice_user = true")
    grid.negotiate()
    submit(grid, 3)
    grid.negotiate()
    assert charged() == [("nice-user", "ada")] * 2
    grid.finish("1.0")
    grid.negotiate()
    assert running() == ["1.1", "2.0"]


@pytest.mark.parametrize(
    "line",
    [
        "accounting_group = OCEAN",
        "accounting_group = ocean.made-up",
        "accounting_group = ocean.",
        '+AccountingGroup = "Ocean"',
    ],
)
def test_a_ceiling_in_a_group_holds_however_the_group_is_spelt(grid, line):
    set_priority("oCEAN.ada", grid.admin, ceiling=2)
    submit(grid, 1, "accounting_group = ocean")
    submit(grid, 3, line)
    grid.negotiate()
    assert charged() == [("ocean", "ada")] * 2


def test_an_edit_gives_no_second_share(grid):
    set_priority("ada", grid.admin, ceiling=1)
    submit(grid, 2)
    grid.act("edit", "1.1", attributes={"AccountingGroup": '"made-up.ada"'})
    grid.negotiate()
    assert running() == ["1.0"]


def test_made_up_groups_win_no_more_than_a_fair_share(grid, outsider):
    submit(grid, 24, "accounting_group = g$(Process)")
    submit(grid, 24, by=outsider)
    grid.negotiate()
    assert charged() == [("", "ada")] * 12 + [("", "bob")] * 12


@pytest.mark.parametrize(
    ("line", "submitter"),
    [
        ("accounting_group = tides", ("", "tides.ada")),
        ("accounting_group_user = john.smith", ("", "john.smith")),
        ("accounting_group = OCEAN\naccounting_group_user = deep.bob", ("ocean", "deep.bob")),
        ('+AccountingGroup = "ocean.deep.bob"', ("ocean.deep", "bob")),
        ('+AccountingGroup = "ocean.john.smith"', ("ocean", "john.smith")),
    ],
)
def test_one_who_may_charge_other_names_still_can(grid, owner, line, submitter):
    owner.may_charge_others = True
    owner.save()
    submit(grid, 1, line)
    grid.negotiate()
    assert charged() == [submitter]


@pytest.mark.parametrize("line", ["", "accounting_group_user = ocean.eve", '+AccountingGroup = "ocean.eve"'])
def test_a_users_name_puts_them_in_no_group(grid, line):
    grid.configure("GROUP_MEMBERS_ONLY_ocean = true")
    eve = User.objects.create_user("ocean.eve")
    submit(grid, 1, line, by=eve)
    grid.negotiate()
    assert charged() == [("", "ocean.eve")]
    with pytest.raises(NotAllowed, match="Only its members"):
        submit(grid, 1, "accounting_group = ocean", by=eve)


def test_a_users_name_puts_them_in_no_subgroup(grid):
    submit(grid, 1, "accounting_group = ocean", by=User.objects.create_user("deep.eve"))
    grid.negotiate()
    assert charged() == [("ocean", "deep.eve")]


@pytest.mark.parametrize("line", ["accounting_group = john", '+AccountingGroup = "john.smith"'])
def test_a_group_cannot_spell_another_users_name(grid, line):
    User.objects.create_user("john.smith")
    submit(grid, 1, line, by=User.objects.create_user("smith"))
    grid.negotiate()
    assert charged() == [("", "smith")]


def test_two_submitters_that_are_spelt_alike_have_their_own_settings_and_usage(grid, clock):
    namesake = User.objects.create_user("ocean.ada")
    set_priority("ocean.ada", grid.admin, ceiling=1)
    set_priority("ocean/ada", grid.admin, ceiling=3)
    submit(grid, 5, by=namesake)
    submit(grid, 5, "accounting_group = ocean")
    grid.negotiate()
    clock.move(3600)
    grid.negotiate()
    assert {it.name: (it.group, it.in_use) for it in priorities()} == {
        "ocean.ada": ("<none>", 1),
        "ocean/ada": ("ocean", 3),
    }
    usage.roll_up()
    hours = {(it.group, it.user): round(it.core_hours) for it in usage.report(0, 2**35)}
    assert hours == {("", "ocean.ada"): 1, ("ocean", "ada"): 3}
    history = usage.history(["ocean.ada", "ocean/ada"], time.time() // 900 * 900 - 9000, 18_000, 1)
    assert [round(points[0].core_seconds / 3600) for points in history.values()] == [1, 3]
    reset_usage(grid.admin, "ocean.ada")
    assert [row.name for row in Submitter.objects.all()] == [("ocean", "ada")]


def test_one_submitter_has_one_set_of_settings_however_it_is_spelt(grid):
    set_priority("ocean.ada", grid.admin, ceiling=2)
    set_priority("OCEAN.ada", grid.admin, factor=5)
    assert list(UserPriority.objects.values_list("ceiling", "factor")) == [(2, 5)]


def test_running_jobs_follow_a_change_of_groups_and_so_do_those_that_they_hand_on_to(grid):
    set_priority("ada", grid.admin, ceiling=2)
    submit(grid, 6, "accounting_group = land")
    grid.negotiate()
    grid.configure("GROUP_NAMES = $(GROUP_NAMES), land\nGROUP_QUOTA_land = 3")
    grid.negotiate()
    grid.finish("1.0")
    assert charged() == [("land", "ada")] * 3
