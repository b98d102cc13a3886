import math

import pytest

from scheduler import db as database
from scheduler.models import Machine, Run


@pytest.mark.parametrize("count", [2, 20], ids=["few rows", "many rows"])
def test_a_bulk_update_keeps_each_kind_of_value(db, count):
    keys = [Machine.objects.create(name=f"node{n}").id for n in range(count)]
    wanted = {
        key: {
            "load": key / 7,
            "lease_ends_at": (None, math.inf)[key % 2],
            "version": f"'é\\{key}%s",
            "lost": True,
        }
        for key in keys
    }
    database.update(Machine, {key: wanted[key] | {"hardware": database.as_json({"a": key})} for key in keys})
    for machine in Machine.objects.all():
        assert vars(machine).items() >= (wanted[machine.id] | {"hardware": {"a": machine.id}}).items()


@pytest.mark.parametrize("count", [1, 2, 501])
def test_each_created_row_gets_its_own_id(db, count):
    made = [Machine(name=f"node{n}", hardware={"n": n}) for n in range(count)]
    database.create(made)
    stored = database.by_id(Machine, [machine.id for machine in made])
    assert [stored[machine.id].hardware for machine in made] == [{"n": n} for n in range(count)]


def test_an_unsaved_row_is_as_django_makes_it_and_shares_no_default():
    machine = Machine(id=7)
    first, second = (database.unsaved(Run, {"cpus": 2}, machine=machine) for _ in range(2))
    assert vars(first) | {"_state": None} == vars(Run(cpus=2, machine=machine)) | {"_state": None}
    assert first.machine is machine
    assert first.devices is not second.devices


def test_changing_a_copy_of_a_row_leaves_the_original_alone():
    machine = Machine(id=7)
    run = Run(cpus=2, machine=machine)
    copy = database.copy_of(run)
    assert (copy.cpus, copy.machine) == (2, machine)
    copy.cpus, copy.machine = 3, Machine(id=8)
    assert (run.cpus, run.machine_id, run.machine) == (2, 7, machine)
