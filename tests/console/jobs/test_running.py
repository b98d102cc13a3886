"""A running job's processes and files, on its page."""

import pytest

from caraway.protocol.reads import Chunk
from console.jobs.pages.output import PIECE_BYTES
from scheduler.files import reads
from scheduler.models import Event

pytestmark = pytest.mark.once("it is about what the pages show")


def test_the_page_looks_into_a_job_only_while_it_runs_and_the_admin_allows(grid, ada, busy):
    assert "/jobs/1.4/folder/" in ada.get("/jobs/1.4/").text
    assert "/jobs/1.1/folder/" not in ada.get("/jobs/1.1/").text
    assert "Job 1.1 is not running." in ada.get("/jobs/1.1/processes/").text
    grid.configure("ENABLE_JOB_BROWSING = false")
    assert "/jobs/1.4/folder/" not in ada.get("/jobs/1.4/").text
    refusal = ada.get("/jobs/1.4/folder/")
    assert (refusal.status_code, "ENABLE_JOB_BROWSING" in refusal.text) == (403, True)


@pytest.mark.parametrize(("data", "shown"), [
    (b"<script>alert(1)</script>", "<samp>&lt;script&gt;"),
    (b"<svg onload='alert(1)'/>", "<samp>&lt;svg"),
    (b"\x89PNG\r\n\x1a\n\0", '<img src="/api/v1/jobs/1.4/folder/a%20b"'),
    (b"\x7fELF\0", "It is not text."),
    (b"x" * PIECE_BYTES + b"-middle-" + b"x" * 100, "x-middle-x"),
    (b"x" * (2 * PIECE_BYTES + 2045) + b"end", "2 KB left out."),
], ids=range(6))  # fmt: skip
def test_a_file_is_viewed_as_text_or_as_a_picture_and_never_as_a_page(ada, busy, monkeypatch, data, shown):
    def whole(machine, request, as_of):
        return Chunk(request.offset, len(data), data[request.offset :][: request.length])

    monkeypatch.setattr(reads, "whole", whole)
    assert shown in ada.get("/jobs/1.4/folder/view/", {"path": "a b"}).text


@pytest.mark.parametrize("url", ["/jobs/1.4/folder/view/?path=", "/api/v1/jobs/1.4/folder/"])
def test_reading_files_is_an_event_that_later_reads_share(ada, busy, monkeypatch, url):
    monkeypatch.setattr(reads, "whole", lambda *_: Chunk(0, 1, b"x"))
    for name in "ab":
        assert ada.get(url + name).status_code == 200
    (event,) = Event.objects.filter(kind=Event.Kind.ENTERED)
    assert (event.actor, event.reason) == ("ada", "Read files in its folder")
