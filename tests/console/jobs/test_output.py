"""A job's output as the page shows it, while it is followed and when it is read backwards."""

import html
import re

import pytest
from django.urls import reverse

from console.jobs.pages import output as page
from console.jobs.pages.output_socket import MAX_SHOWN_BYTES, Screen
from scheduler.files.agent_requests import MachineAway
from scheduler.files.places import Piece
from scheduler.operations import output

PROGRESS = b"".join(b"\r%d%%" % step for step in range(3000))
CASES = [
    (b"10%\r50%\r100%\ndone\n", "100%\ndone\n"),
    (b"\r10%\r50%", "50%"),
    (b"10%\r50%\r", "50%"),
    (b"one\r\ntwo\r\r\n\r\nthree", "one\ntwo\n\nthree"),
    (b"\x1b[32m10%\x1b[0m\r\x1b[K\x1b[32m100%\x1b[0m\r\x1b[0m\nend", "100%\nend"),
    ("ré\rdéjà\n".encode(), "déjà\n"),
    (b"first\n" + PROGRESS + b"\nlast\n", "first\n2999%\nlast\n"),
    (b"x" * 9000 + b"\n", "x" * 9000 + "\n"),
]


@pytest.fixture
def written(busy, monkeypatch):
    """What job 1.4, which is running, has printed."""
    data = bytearray()

    def read(by, job, stream, offset, length):
        start = max(len(data) + offset, 0) if offset < 0 else offset
        return Piece(bytes(data[start : start + length]), start, len(data))

    monkeypatch.setattr(output, "read", read)
    return data


def text_of(markup):
    return html.unescape("".join(re.findall(r"<samp>(.*?)</samp>", markup, re.S)))


@pytest.mark.parametrize(("data", "shown"), CASES, ids=range(len(CASES)))
@pytest.mark.parametrize("reconnects", [False, True])
def test_a_carriage_return_replaces_its_line_however_the_reads_are_cut(data, shown, reconnects):
    step = 1 if len(data) < 100 else 1501
    final = ""
    screen = Screen("/out/", 0, 0)
    start = 0
    for end in range(step, len(data) + step, step):
        message = screen.add(Piece(data[start:end], start))
        kept, replaced_next = message.split('data-follow="/live/out/?after=')
        final += text_of(kept)
        start = end
        if reconnects:
            start = int(replaced_next.partition("&")[0])
            screen = Screen("/out/", start, 0)
        assert "\N{SYMBOL FOR ESCAPE}" not in message
    assert final + text_of(replaced_next) == shown
    assert reconnects or final + text_of(screen.finish()) == shown


@pytest.mark.parametrize(("piece", "shown", "expected"), [
    (Piece(b"<b>\n", 100), 0, "<samp>&lt;b&gt;"),
    (Piece(b"new\n", 2148), 0, "Skipped 2 KB"),
    (Piece(b"new\n", 0), 0, "data-starts-over"),
    (Piece(b"new\n", 100), MAX_SHOWN_BYTES + 1, "?before=100"),
    (Piece(note="It cannot be read."), 0, 'after=100&amp;shown=0"><span class="aside">It cannot be read.'),
])  # fmt: skip
def test_the_page_is_told_of_a_gap_a_new_start_and_a_failure(piece, shown, expected):
    assert expected in Screen("/out/", 100, shown).add(piece)


def test_only_a_running_jobs_output_is_followed(ada, written):
    written += b"one\ntw"
    assert 'data-follow="/live/jobs/1.4/stdout/?after=4&' in ada.get("/jobs/1.4/stdout/").text
    assert "data-follow" not in ada.get("/jobs/1.1/stdout/").text


@pytest.mark.parametrize(("data", "shown"), CASES[:5], ids=range(5))
def test_it_does_so_in_earlier_output_too(ada, written, monkeypatch, data, shown):
    monkeypatch.setattr(page, "PIECE_BYTES", 4 if b"\x1b" not in data else 100)
    written += data
    pieces = [ada.get("/jobs/1.1/stdout/").text]
    while earlier := re.search(r"\?before=\d+", pieces[0]):
        pieces.insert(0, ada.get(f"/jobs/1.1/stdout/{earlier[0]}").text)
    assert text_of("".join(pieces)) == shown


def test_the_tail_of_a_failed_nodes_errors_shows_a_progress_line_once(ada, written):
    written += b"loading\n10%\r50%\r90%\nout of memory\n"
    assert "loading\n90%\nout of memory" in ada.get(reverse("error-tail", args=["1.1"])).text


def test_the_tail_of_a_failed_nodes_errors_is_asked_for_again_while_its_machine_is_away(
    ada, busy, monkeypatch
):
    def read(*_):
        raise MachineAway("It is away.")

    monkeypatch.setattr(output, "read", read)
    address = reverse("error-tail", args=["1.1"])
    answer = ada.get(address).text
    assert "It is away." in answer
    assert f'hx-get="{address}" hx-trigger="load delay:5s"' in answer
