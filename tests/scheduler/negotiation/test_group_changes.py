"""Moving a queued job to another accounting group asks what submitting to it would."""

import pytest

from caraway.errors import BadInput, NotAllowed
from tests.support.queue import running, submit

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def waiting_job(grid):
    grid.configure(
        "GROUP_NAMES = ice, ocean, ocean.deep\nGROUP_MEMBERS_ONLY_ocean = true\nGROUP_QUOTA_ocean = 4"
    )
    grid.configure("GROUP_QUOTA_ocean.deep = 2")
    grid.join()
    submit(grid, 1, "accounting_group = ice")
    grid.negotiate()


@pytest.mark.parametrize(
    ("edit", "refusal"),
    [
        ({"AccountingGroup": '"ocean.ada"'}, "Only its members"),
        ({"accountinggroup": '"OCEAN.deep.ada"'}, "Only its members"),
        ({"AccountingGroup": '"ocean"'}, "Only its members"),
        ({"AcctGroup": '"ocean"'}, "Only its members"),
        ({"AccountingGroup": '"ice.bob"'}, "may not charge"),
        ({"AccountingGroup": 'strcat("oce", "an.ada")'}, "string"),
    ],
)
def test_an_edit_is_no_way_around_membership(grid, edit, refusal):
    with pytest.raises((NotAllowed, BadInput), match=refusal):
        grid.act("edit", "1.0", attributes=edit)
    assert grid.value("1.0", "AccountingGroup") == "ice.ada"


@pytest.mark.parametrize("by", ["member", "operator"])
def test_a_job_that_is_moved_runs_on_its_new_groups_quota(grid, operator, by):
    assert running() == []
    if by == "member":
        grid.configure("GROUP_MEMBERS_ocean = ada")
    edit = {"AccountingGroup": '"ocean.deep.ada"'}
    grid.act("edit", "1.0", by=operator if by == "operator" else None, attributes=edit)
    grid.negotiate()
    assert grid.job("1.0").run.group == "ocean.deep"
