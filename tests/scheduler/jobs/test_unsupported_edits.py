"""An edit cannot ask for what a submission is refused."""

import pytest

from caraway.errors import Conflict
from tests.support.fake_pool import SLEEPER

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("requestedchroot", '"sl7"', "named chroots are not supported"),
        ("RequestGPUs", "0.5", "whole number"),
        ("RequestLicences", "1.5", "whole number"),
    ],
)
def test_an_edit_is_refused(grid, name, text, cause):
    grid.submit(f"{SLEEPER}request_licences = 1\nqueue")
    before = grid.value("1.0", name)
    with pytest.raises(Conflict, match=cause):
        grid.act("edit", "1.0", attributes={name: text})
    assert grid.value("1.0", name) == before


def test_an_attribute_that_only_looks_like_a_request_may_be_a_fraction(grid):
    grid.submit()
    grid.act("edit", "1.0", attributes={"RequestRate": "0.5"})
    assert grid.value("1.0", "RequestRate") == 0.5


def test_a_part_of_a_gpu_that_only_the_whole_ad_shows_is_never_started(grid):
    grid.configure("MACHINE_RESOURCE_GPUs = 1")
    agent = grid.join()
    grid.submit(f"{SLEEPER}+Share = RequestCpus / 2.0\nrequest_gpus = Share\nqueue")
    grid.negotiate()
    (spec,) = agent.runs.values()
    assert "RequestGPUs = Share: it must be a whole number" in spec.failure.reason
