import pytest

from caraway.errors import Conflict
from caraway.protocol import Capability
from scheduler.models import Slot, State
from tests.support.fake_pool import SLEEPER

APPTAINER = Capability(detail="1.4.0", attributes={"HasSingularity": True})


def test_a_job_starts_once_a_connected_machine_says_that_it_can_run_it(grid):
    agent = grid.join()
    grid.submit(f"{SLEEPER}requirements = HasSingularity\nqueue")
    grid.negotiate()
    assert grid.job("1.0").state == State.IDLE
    agent.advertise(Apptainer=APPTAINER)
    grid.negotiate()
    assert grid.job("1.0").state == State.RUNNING


def test_a_withdrawn_capability_leaves_the_ad(grid):
    agent = grid.join()
    agent.advertise(Apptainer=APPTAINER)
    agent.advertise()
    assert "HasSingularity" not in Slot.objects.get().ad


def test_a_capability_cannot_set_what_is_an_admins_to_say(grid):
    grid.join().advertise(Other=Capability(attributes={"Rack": "north", "Start": False, "HasRack": True}))
    ad = Slot.objects.get().ad
    assert ("Rack" in ad, ad["Start"], ad["HasRack"]) == (False, "true", "true")


def test_a_replaced_connection_cannot_change_the_capabilities(grid):
    agent = grid.join()
    replaced = agent.session
    agent.connect()
    with pytest.raises(Conflict):
        replaced.set_capabilities({"Apptainer": APPTAINER})


def test_a_machines_page_says_what_it_can_run_and_why_not(grid, client, owner):
    grid.join().advertise(Apptainer=APPTAINER, Podman=Capability(error="no <runc>"))
    client.force_login(owner)
    page = client.get("/machines/node1/").text
    assert "<dt>Apptainer</dt><dd>1.4.0</dd>" in page
    assert "<strong>Podman cannot be used here.</strong> no &lt;runc&gt;" in page
