import time

from scheduler.maintenance import samples
from tests.support.fake_pool import SLEEPER


def test_samples_follow_the_queue(grid, api):
    grid.submit(f"{SLEEPER}queue 3")
    samples.take(time.time())
    assert [sample["idle"] for sample in api.ok("GET", "/pool/samples?span=day")["samples"]] == [3]


def test_a_user_is_shown_only_what_needs_their_own_attention(grid, api, api_as, outsider):
    grid.join()
    grid.submit()
    grid.act("hold", "1.0", reason="bad input")
    (entry,) = api.ok("GET", "/pool/attention")["troubles"]
    assert "bad input" in entry["detail"]
    assert api_as(outsider).ok("GET", "/pool/attention")["troubles"] == []
