import re

from tests.support.fake_pool import SLEEPER


def test_ten_thousand_slots_are_small_tiles_in_a_block_for_each_machine(ada, grid):
    for number in range(20):
        grid.join(f"node{number}", cpus=500)
    grid.submit(f"{SLEEPER}queue 3")
    grid.negotiate()
    (drawn,) = re.findall(r'<div class="slot-map small">(.*)</div>', ada.get("/machines/").text)
    assert (drawn.count('<i class="running">'), drawn.count('<i class="free">')) == (3, 9997)
    assert re.findall("<b>(.*?)</b>", drawn) == [f"node{number}" for number in range(20)]
