"""Room for interactive jobs, from the admin's knob to the jobs that start and what the others are told."""

import pytest

from caraway.errors import BadInput
from caraway.protocol import Ended, Ending, Usage
from scheduler.models import Run, Slot
from scheduler.negotiation import why
from scheduler.operations.fixes import apply_fix
from tests.support.queue import running, submit

pytestmark = pytest.mark.django_db

INTERACTIVE = "+InteractiveJob = True"
GPUS = "MACHINE_RESOURCE_GPUs = 2\n"


def told(grid, label):
    explanation = why.explain(grid.admin, grid.job(label))
    return explanation.cause, explanation.sentence


@pytest.mark.once("no query decides it")
@pytest.mark.parametrize(
    ("room", "knobs", "kept"),
    [
        ("", "", [None]),
        ("cpus=0", "", [None]),
        ("cpus=2, memory=1G", "", [(2, 1024, 0)]),
        ("cpus=1", "", [(1, 2048, 0)]),
        ("memory=512", "", [(1, 512, 0)]),
        ("50%", GPUS, [(2, 4096, 1)]),
        ("gpus=2", GPUS, [(2, 4096, 2)]),
        ("gpus=1", "", [None]),
        ("cpus=99, gpus=1", "", [(4, 8192, 0)]),
        ("cpus=1, memory=3G", "use FEATURE : StaticSlots", [None, None, (1, 2048, 0), (1, 2048, 0)]),
        ("gpus=1", f"{GPUS}use FEATURE : StaticSlots", [None, (1, 2048, 1), None, None]),
    ],
)
def test_a_machine_keeps_what_it_has_of_the_room_with_all_that_a_job_needs(grid, room, knobs, kept):
    grid.configure(f"INTERACTIVE_ROOM = {room}\n{knobs}")
    grid.join()
    rooms = Slot.objects.order_by("number").values_list("interactive_room", flat=True)
    assert [it and (it["cpus"], it["memory"], it.get("gpus", 0)) for it in rooms] == kept


@pytest.mark.once("no query decides it")
@pytest.mark.parametrize(
    ("room", "cause"),
    [("2", "name=amount"), ("cores=2", "asks for cores"), ("cpus=-1", "=-1"), ("memory=lots", "lots")],
)
def test_a_room_that_makes_no_sense_is_refused(grid, room, cause):
    with pytest.raises(BadInput, match=f"INTERACTIVE_ROOM.*{cause}"):
        grid.configure(f"INTERACTIVE_ROOM = {room}")


def test_an_interactive_job_starts_at_once_on_a_busy_pool_and_each_other_job_is_told_why(grid, outsider):
    grid.configure("INTERACTIVE_ROOM = cpus=2")
    grid.join()
    submit(grid, 9)
    grid.negotiate()
    assert told(grid, "1.2") == (
        "interactive_room",
        "The one machine that fits it is busy. What is free on node1 is kept for interactive jobs.",
    )
    submit(grid, 1, INTERACTIVE)
    submit(grid, 1, INTERACTIVE)
    grid.negotiate()
    assert running() == ["1.0", "1.1", "2.0"]
    assert told(grid, "3.0")[1].startswith("Its owner already has 1 job in the room")
    submit(grid, 1, INTERACTIVE, by=outsider)
    grid.negotiate()
    assert running() == ["1.0", "1.1", "2.0", "4.0"]


def test_a_job_that_is_behind_in_fair_share_is_told_of_the_room_too(grid, outsider):
    grid.configure("INTERACTIVE_ROOM = cpus=1")
    grid.join()
    submit(grid, 9)
    grid.negotiate()
    submit(grid, 1, by=outsider)
    grid.negotiate()
    cause, sentence = told(grid, "1.3")
    assert cause == "fair_share"
    assert sentence.endswith("next free slot. What is free on node1 is kept for interactive jobs.")


def test_a_job_that_needs_the_room_is_offered_a_size_that_runs(grid):
    grid.configure("INTERACTIVE_ROOM = cpus=1")
    grid.join()
    submit(grid, 1, "request_cpus = 4")
    grid.negotiate()
    explanation = why.explain(grid.owner, grid.job("1.0"))
    assert (explanation.cause, explanation.hopeless) == ("over_room", True)
    assert explanation.sentence.endswith("it asks for 4 cores, and node1 leaves 3 cores to other jobs.")
    apply_fix(grid.owner, grid.job("1.0"), "Ask for 3 cores")
    grid.negotiate()
    assert running() == ["1.0"]


def test_new_room_clears_as_short_jobs_end_and_is_neither_handed_on_nor_prefetched_into(grid, clock):
    agent = grid.join(cpus=2)
    submit(grid, 60)
    grid.negotiate()
    agent.report(Ended(run=grid.job("1.0").run_id, ending=Ending.EXITED, duration=0, exit_code=0))
    prefetched = list(Run.objects.prefetched().values_list("id", flat=True))
    grid.configure("INTERACTIVE_ROOM = cpus=1")
    grid.negotiate()
    assert len(running()) == 2
    assert {run.order for run in Run.objects.prefetched()} == {Run.Order.RECALL}
    agent.report(*(Ended(run=run, ending=Ending.STOPPED) for run in prefetched))
    grid.finish(running()[0])
    assert len(running()) == len(agent.runs) == 1
    grid.negotiate()
    grid.finish(running()[0])  # outside the room, handovers go on
    assert len(running()) == 1


def test_a_job_that_ran_out_of_memory_asks_for_no_more_than_the_room_leaves(grid):
    grid.configure("INTERACTIVE_ROOM = memory=2G")
    grid.join(memory_mb=8192)
    submit(grid, 1, "request_memory = 4096")
    grid.negotiate()
    grid.finish("1.0", signal=9, ending=Ending.OUT_OF_MEMORY, usage=Usage(peak_memory_kb=5000 << 10))
    grid.negotiate()
    assert (grid.value("1.0", "RequestMemory"), running()) == (6144, ["1.0"])


def test_with_no_room_an_interactive_job_still_goes_ahead_of_its_owners_queue(grid):
    grid.join(cpus=1)
    submit(grid, 9, "priority = 2147483647")
    grid.negotiate()
    submit(grid, 1, INTERACTIVE, "priority = -5")
    grid.negotiate()
    grid.finish("1.0")
    grid.negotiate()
    assert running() == ["2.0"]
