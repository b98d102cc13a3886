import math

import pytest

from scheduler import db as database
from scheduler.models import Machine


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
