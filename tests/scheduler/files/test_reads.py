"""The limit on reads that may last."""

import pytest

from scheduler.files import reads
from scheduler.files.agent_requests import MachineAway
from scheduler.models import Machine


def test_one_owners_reads_of_one_machine_are_limited_until_one_ends(monkeypatch):
    monkeypatch.setattr(reads, "MOST_LASTING_READS", 1)
    first, second = Machine(id=1, name="first"), Machine(id=2, name="second")
    for _ in range(2):
        with (
            reads.counted(first, 1),
            reads.counted(first, 2),
            reads.counted(second, 1),
            pytest.raises(MachineAway, match="on first, which is the limit"),
            reads.counted(first, 1),
        ):
            pass
