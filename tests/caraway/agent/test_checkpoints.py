"""Which exits of a program leave a whole checkpoint."""

import pytest

from caraway.agent.runs.checkpoints import was_taken
from caraway.agent.runs.live_run import Run
from caraway.agent.supervisor.client import Exit
from caraway.protocol import Checkpointing, Ending, RunSpec


@pytest.mark.parametrize("out_of_memory", [False, True])
def test_an_evicted_script_leaves_none_if_its_child_was_killed_for_memory(out_of_memory):
    spec = RunSpec(id=1, job="1.0", executable="train.sh", checkpointing=Checkpointing(status=85))
    outcome = Exit(85, interrupted=True, out_of_memory=out_of_memory)
    assert was_taken(Run(spec, stop_reason=Ending.STOPPED), outcome) is not out_of_memory
