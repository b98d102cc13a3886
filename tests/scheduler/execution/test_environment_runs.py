"""Which machine a job with an environment_file goes to, and what its agent is told."""

import pytest

from caraway.protocol import Capability
from caraway.protocol.environment_file import SENT_FOLDER
from scheduler.files import environment_plan
from tests.support.fake_pool import SLEEPER

UV = Capability(attributes={"HasUv": True})


@pytest.fixture
def agent(grid):
    grid.submit(f"{SLEEPER}environment_file = /srv/requirements.txt\nqueue")
    return grid.join()


def test_a_job_waits_for_a_machine_that_can_build_its_environment(grid, agent):
    grid.negotiate()
    assert not agent.runs
    agent.advertise(uv=UV)
    grid.negotiate()
    [spec] = agent.runs.values()
    assert spec.environment_file.path == "/srv/requirements.txt"


def test_a_job_that_an_edit_has_given_an_image_too_does_not_start(grid, agent, api):
    api.ok("POST", "/jobs/1.0/edit", {"attributes": {"ContainerImage": '"docker://python"'}})
    agent.advertise(uv=UV)
    grid.negotiate()
    [spec] = agent.runs.values()
    assert "either an image or an environment_file" in spec.failure.reason


def test_the_files_of_a_dags_node_may_lie_above_its_folder():
    plan = environment_plan.sent("r.txt", ["../base.txt"], "", [], "node")
    assert [each.name.removeprefix(SENT_FOLDER) for each in plan.sources] == ["/node/r.txt", "/base.txt"]
