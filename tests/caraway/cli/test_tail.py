"""Following a job's output while the server, or the job's machine, is unreachable."""

import io
import json
from itertools import chain
from types import SimpleNamespace

import pytest

from caraway.cli.commands import tail
from caraway.client.transport import PoolUnreachable
from caraway.errors import CarawayError

AWAY = None


def line(**fields):
    return json.dumps(fields).encode() + b"\n"


def piece(data, offset, run=1):
    return line(name="stdout", run=run, offset=offset, length=len(data), note="") + data


COMPLETED = line(state="completed")
MACHINE_AWAY = line() + line(error="It is away.", status=503)


def follow(answers, sink):
    """Each answer arrives a byte at a time."""
    answers = iter(answers)

    def answer(method, path, body, *_):
        if (found := next(answers)) is AWAY:
            raise PoolUnreachable("It is away.")
        assert json.loads(body[0])["positions"]["stdout"]["offset"] == len(sink.getvalue())
        return SimpleNamespace(pieces=lambda: (bytes([byte]) for byte in found))

    return tail.Tail(SimpleNamespace(open=answer), "1.0", {tail.STDOUT: sink}).follow()


@pytest.fixture(autouse=True)
def fake_sleep(monkeypatch, clock):
    monkeypatch.setattr(tail, "time", SimpleNamespace(sleep=clock.move, monotonic=clock.read))


@pytest.mark.parametrize(("failures", "reports"), [(1, 0), (20, 1)])
def test_follow_resumes_after_an_outage_and_reports_a_long_one_once(capsys, failures, reports):
    cut_short = piece(b"one\n", 0) + piece(b"two\n", 4)[:-1]
    answers = [cut_short, *[AWAY] * failures, piece(b"two\n", 4) + COMPLETED]
    assert (follow(answers, sink := io.BytesIO()), sink.getvalue()) == ("completed", b"one\ntwo\n")
    assert capsys.readouterr().err.count("It is away. Trying again for 60 seconds.") == reports


@pytest.mark.parametrize(("heard", "failure", "least", "most"), [
    ([], AWAY, 10, 11),
    ([piece(b"one", 0)], AWAY, 60, 71),
    ([piece(b"one", 0)], MACHINE_AWAY, 60, 71),
])  # fmt: skip
def test_follow_gives_up_after_a_minute_or_at_once_if_nothing_ever_answered(
    clock, heard, failure, least, most
):
    began = clock.now
    timeouts = iter(lambda: clock.move(10) or failure, "never")
    with pytest.raises(PoolUnreachable):
        follow(chain(heard, timeouts), io.BytesIO())
    assert least <= clock.now - began < most


def test_a_refusal_in_the_midst_of_the_output_is_not_retried():
    with pytest.raises(CarawayError, match="revoked"):
        follow([piece(b"one", 0) + line(error="The token is revoked.", status=401)], io.BytesIO())
