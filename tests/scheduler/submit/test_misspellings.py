import pytest

from tests.support.fake_pool import SLEEPER
from tests.support.sql_statements import statements

SITE = """GROUP_NAMES = physics, physics.nuclear, chem, chem2
MATLAB_LIMIT = 1
licence.ansys_LIMIT = 1
CONCURRENCY_LIMIT_DEFAULT_database = 9"""


@pytest.mark.parametrize(("lines", "meant"), [
    pytest.param("accounting_group = phisics", ["physics"], id="group"),
    pytest.param('+AccountingGroup = "chme.ada"', ["chem"], id="group given as an attribute"),
    pytest.param("accounting_group = physics.nuclaer", ["physics.nuclear"], id="subgroup"),
    pytest.param("accounting_group = phisics.optics", ["physics"], id="parent of an unlisted subgroup"),
    pytest.param("accounting_group = Physics", [], id="letter case is free"),
    pytest.param("accounting_group = chem.x", [], id="unlisted subgroup of a listed group"),
    pytest.param("accounting_group = history", [], id="group like no other"),
    pytest.param("concurrency_limits = matlb:2, other", ["matlab"], id="limit"),
    pytest.param("concurrency_limits = databse.main", ["database.main"], id="set"),
    pytest.param("concurrency_limits = MATLAB, database.any", [], id="configured limits"),
    pytest.param("concurrency_limits = licence.nag", [], id="only the set is alike"),
    pytest.param("queue\nconcurrency_limits = matlb\nqueue", ["matlab"], id="later jobs, said once"),
])  # fmt: skip
def test_a_name_that_is_nearly_a_configured_one_is_queued_with_a_warning(grid, lines, meant):
    grid.configure(SITE)
    warnings = grid.submit(f"{SLEEPER}{lines}\nqueue 2").warnings
    assert [warning.partition("Did you mean ")[2].removesuffix("?") for warning in warnings] == meant


def test_a_preview_warns_too(grid, api):
    grid.configure(SITE)
    preview = api.ok("POST", "/previews", {"description": f"{SLEEPER}concurrency_limits = matlb\nqueue"})
    assert preview["warnings"] == ["This pool has no concurrency limit 'matlb'. Did you mean matlab?"]


def test_a_plain_submit_reads_neither_groups_nor_limits(grid):
    grid.configure(SITE)
    with statements() as queries:
        grid.submit(f"{SLEEPER}queue")
    assert not [sql for sql in queries if 'accountinggroup".' in sql or "scheduler_concurrency" in sql]
