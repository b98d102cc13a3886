"""A name that an admin can give is one that a submit file or a command can use."""

import pytest

from caraway.errors import BadInput
from scheduler.config.export import all_knobs, as_text
from scheduler.models import Job, Setting, State, User
from scheduler.operations import users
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


@pytest.mark.parametrize("name", ["1234", "5.0", "-all", ".."])
def test_a_new_user_cannot_be_named_like_a_job_or_a_flag(site, api_as, admin, name):
    assert "for a job id or a flag" in site.post("user/add/", username=name, role="user").text
    assert "for a job id or a flag" in api_as(admin).refused(400, "POST", "/users", {"username": name})
    assert not User.objects.filter(username=name)


def test_a_number_from_the_proxy_is_a_name_all_the_same_and_its_account_can_be_edited(site):
    user = users.enrol("1234", proxy_name="1234")
    site.save(f"user/{user.id}/change/", role="operator", is_active="on")
    assert User.objects.get(username="1234").role == "operator"
