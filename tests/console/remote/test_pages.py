import re

import pytest

from scheduler.models import AttachedPool


@pytest.mark.parametrize(("trouble", "connected"), [("", "1"), ("Its collector does not answer.", "0")])
def test_machines_count_as_connected_only_while_their_pool_is_heard(ada, grid, trouble, connected):
    pool = AttachedPool.objects.create(name="campus", trouble=trouble)
    amounts = {"cpus": 4, "used_cpus": 0, "memory_mb": 1024, "used_memory_mb": 0, "jobs": 0}
    pool.slots.create(name="slot1@far", machine="far", partitionable=True, ad={}, **amounts)
    page = ada.get("/machines/?pool=campus").text
    assert re.search(r'Machines connected.*?"figure">(\d+)<.*?of 1<', page)[1] == connected
