import time

from scheduler import samples
from tests.cast import SLEEPER


def test_samples_follow_the_queue(grid, api):
    grid.submit(f"{SLEEPER}queue 3")
    samples.take(time.time())
    assert [sample["idle"] for sample in api.ok("GET", "/pool/samples?span=day")["samples"]] == [3]


def test_troubles_are_ones_own(grid, api, api_as, outsider):
    grid.join()
    grid.submit()
    grid.act("hold", "1.0", reason="bad input")
    (trouble,) = api.ok("GET", "/pool/attention")["troubles"]
    assert "bad input" in trouble["detail"]
    assert api_as(outsider).ok("GET", "/pool/attention")["troubles"] == []


def test_a_jobs_description_makes_it_again(grid, api):
    grid.submit("executable = /bin/echo\narguments = item $(Process)\nqueue 3")
    text = api.ok("GET", "/jobs/1.2/description")["description"]
    assert api.ok("POST", "/previews", {"description": text})["commands"] == ["/bin/echo item 2"]


def test_the_reference_page_has_every_call_and_no_dead_link(client, db):
    page, described = client.get("/api/v1/docs").text, client.get("/api/v1/openapi.json").json()
    for operations in described["paths"].values():
        for operation in operations.values():
            assert page.count(f'id="{operation["operationId"]}"') == 1
    for link in page.split('href="#')[1:]:
        assert f'id="{link.partition(chr(34))[0]}"' in page
