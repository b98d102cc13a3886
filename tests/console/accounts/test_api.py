import io

from scheduler.submit import uploads
from tests.support.fake_pool import SLEEPER


def test_the_time_zone_can_be_set_to_a_real_one_only(api):
    assert api.ok("PATCH", "/account", {"time_zone": "Asia/Tokyo"})["time_zone"] == "Asia/Tokyo"
    api.refused(400, "PATCH", "/account", {"time_zone": "../etc"})
    assert api.ok("GET", "/account")["time_zone"] == "Asia/Tokyo"


def test_clearing_ones_files_spares_unfinished_submissions(grid, api, owner):
    for size in (3, 40):
        upload = uploads.begin(owner)
        uploads.add(upload, "data", io.BytesIO(b"x" * size), size)
        api.ok("POST", "/submissions", {"description": f"{SLEEPER}queue", "upload": upload.id})
    grid.act("remove", "1.0")
    assert api.ok("GET", "/account/files") == {"used": 43, "limit": 100 * 2**30}
    api.ok("DELETE", "/account/files")
    assert api.ok("GET", "/account/files")["used"] == 40
