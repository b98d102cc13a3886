"""What a machine is told about a run's cores and processes, and what users hear of that."""

import pytest

from caraway.agent.capabilities import Capabilities
from caraway.agent.hardware.cgroups import CgroupSupport, advertise_cgroups
from caraway.errors import BadInput
from caraway.protocol import Usage
from console.jobs.warnings import warnings_for
from console.status import isolation
from scheduler.models import Slot
from tests.support.fake_pool import SLEEPER

EVERY_CONTROLLER = ["cpu", "cpuacct", "devices", "freezer", "memory", "pids"]


def resources_given(grid, config, lines=""):
    grid.configure(config)
    agent = grid.join(cpus=8)
    grid.submit(f"{SLEEPER}request_cpus = 2\n{lines}\nqueue")
    grid.negotiate()
    [spec] = agent.runs.values()
    return spec.resources


def report_support(agent, **support):
    advertise_cgroups(Capabilities(agent.hardware), CgroupSupport(**support))
    agent.advertise(**agent.hardware.capabilities)


@pytest.mark.parametrize(
    ("setting", "lines", "is_pinned"),
    [
        ("", "", False),
        ("yes", "", True),
        ("False", "", False),
        ("RequestCpus > 1", "", True),
        ("WantsPinning =?= true", "+WantsPinning = true", True),
        ("WantsPinning", "", False),
    ],
)
def test_assign_cpu_affinity_is_evaluated_for_the_job(grid, setting, lines, is_pinned):
    assert resources_given(grid, f"ASSIGN_CPU_AFFINITY = {setting}", lines).is_pinned is is_pinned


@pytest.mark.parametrize(("setting", "limit"), [("", 0), ("4 * 100", 400)])
def test_a_run_gets_the_admins_limit_on_processes_and_its_share_of_the_machine(grid, setting, limit):
    resources = resources_given(grid, f"MAX_PROCESSES_PER_JOB = {setting}")
    assert (resources.max_processes, resources.share_of_cpus) == (limit, 0.25)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("MAX_PROCESSES_PER_JOB = 1", "must be at least 10"),
        ("MAX_PROCESSES_PER_JOB = many", "must be a number"),
        ("ASSIGN_CPU_AFFINITY = RequestCpus >", "ASSIGN_CPU_AFFINITY"),
    ],
)
def test_a_useless_value_is_refused(grid, line, words):
    with pytest.raises(BadInput, match=words):
        grid.configure(line)


def test_a_job_that_was_refused_a_process_says_so_until_it_starts_again(grid):
    grid.join()
    grid.submit(f"{SLEEPER}max_retries = 1\nqueue")
    grid.negotiate()
    grid.configure("START = false")
    grid.finish("1.0", 2, usage=Usage(process_limit_reached=2048))
    [warning] = warnings_for(grid.job("1.0"))
    assert "its limit of 2,048 on node1" in warning
    grid.configure("START = true")
    grid.negotiate()
    assert (grid.value("1.0", "NumJobStarts"), warnings_for(grid.job("1.0"))) == (2, [])


def test_a_machine_with_cgroups_advertises_them(grid):
    report_support(grid.join(), version=2, controllers=EVERY_CONTROLLER)
    ad = Slot.objects.get().ad
    assert (ad["HasCgroups"], ad["CgroupVersion"], list(isolation.cgroups())) == ("true", "2", [])


@pytest.mark.parametrize(
    ("support", "words"),
    [
        ({"error": "No cgroup file system is mounted"}, "No cgroup file system is mounted. Jobs still run"),
        ({"version": 2, "controllers": EVERY_CONTROLLER[1:]}, "A job with many threads can slow the others"),
    ],
)
def test_what_a_machine_lacks_is_on_its_page_and_found_by_the_doctor(grid, client, owner, support, words):
    for name in ("node1", "node2"):
        report_support(grid.join(name), **support)
    client.force_login(owner)
    assert words in client.get("/machines/node1/").text
    [finding] = isolation.cgroups()
    assert "node2" in finding.problem and words in finding.problem
    assert not finding.serious
