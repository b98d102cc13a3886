"""A name that an admin can give is one that a submit file or a command can use."""

import pytest

from caraway.errors import BadInput
from scheduler.config.export import all_knobs, as_text
from scheduler.models import Job, Setting, State, User
from scheduler.operations.config.imports import import_text
from tests.support.fake_pool import SLEEPER


@pytest.mark.parametrize("name", ["ansys-cfd", "3dsmax", "Licence.matlab-r2.toolbox", "_x"])
def test_any_limit_that_can_be_made_caps_the_jobs_that_name_it(site, grid, name):
    site.save("concurrencylimit/add/", name=name, size=2)
    assert not import_text(as_text(all_knobs()), grid.admin, replace=True).diff
    grid.join(cpus=4)
    grid.submit(f"{SLEEPER}concurrency_limits = {name}:1\nqueue 4")
    grid.negotiate()
    assert Job.objects.filter(state=State.RUNNING).count() == 2


@pytest.mark.parametrize("name", ["sea-ice", "2nd", "_x"])
def test_any_group_that_can_be_made_caps_the_jobs_that_name_it(site, grid, name):
    site.save("accountinggroup/add/", name=name, quota=2)
    grid.join(cpus=4)
    grid.submit(f"{SLEEPER}accounting_group = {name}\nqueue 4")
    grid.negotiate()
    assert Job.objects.filter(state=State.RUNNING).count() == 2


@pytest.mark.parametrize("name", ["my-fpga", "my.fpga", "_fpga", "x" * 101])
def test_a_resource_that_no_job_could_ask_for_is_refused(site, admin, name):
    line = f"MACHINE_RESOURCE_{name} = 2"
    with pytest.raises(BadInput, match="No job could ask for"):
        import_text(line, admin)
    assert "No job could ask for" in site.post("machinetag/add/", name="cards", settings=line).text


def test_such_a_resource_that_is_already_stored_blocks_nothing_and_can_be_renamed(site, grid):
    stored = Setting.objects.create(name="MACHINE_RESOURCE_my-fpga", value="2")
    grid.configure("NUM_CPUS = 3")
    site.save(f"setting/{stored.id}/change/", name="MACHINE_RESOURCE_my_fpga", value="2")
    assert grid.join().machine.slots.get().ad["my_fpga"] == "2"


def test_a_user_may_be_named_by_a_student_number(site, grid, api_as):
    site.post("user/add/", username="1234", role="user")
    api = api_as(grid.admin)
    api.ok("POST", "/users", {"username": "5678"})
    for name in ("1234", "5678"):
        grid.submit(by=User.objects.get(username=name))
    api.ok("POST", "/jobs/actions/hold", {"owners": ["1234"]})
    assert [job.owner.username for job in Job.objects.filter(state=State.HELD)] == ["1234"]
