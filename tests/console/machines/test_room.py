import re

from tests.support.queue import submit

PAGES = ("/machines/", "/machines/node1/", "/slots/")


def test_the_pages_show_the_room_that_is_kept_and_how_much_of_it_is_in_use(ada, grid):
    grid.join(cpus=8)
    assert not any(re.search("interactive (room|jobs)", ada.get(url).text, re.I) for url in PAGES)
    grid.configure("INTERACTIVE_ROOM = cpus=3, memory=2G, gpus=1\nMACHINE_RESOURCE_GPUs = 2")
    submit(grid, 2)
    for _ in range(2):  # the second is past its owner's limit, and so outside the room
        submit(grid, 1, "+InteractiveJob = true")
    grid.negotiate()
    pool, machine, slots = (ada.get(url).text for url in PAGES)
    (drawn,) = re.findall(r'<div class="slot-map large">(.*)</div>', pool)
    assert (drawn.count('<i class="free">'), drawn.count('<i class="kept">')) == (2, 2)
    assert all("3 cores, 2 GB of memory and 1 GPU" in page for page in (pool, machine, slots))
    assert all(re.search(r'Interactive room in use.*?figure">1<.*?of 3 cores', it) for it in (pool, machine))
    (summary,) = ada.get("/api/v1/machines").json()["machines"]
    assert summary["interactive_room"].items() >= {"cpus": 3, "memory": 2048, "gpus": 1}.items()
