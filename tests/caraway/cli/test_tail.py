"""Following a job's output while the server, or the job's machine, is unreachable."""

import io
from itertools import chain
from types import SimpleNamespace

import pytest

from caraway.cli.commands import tail
from caraway.client.transport import PoolUnreachable

AWAY = None


def piece(data, offset, state="running"):
    headers = {"x-job-state": state, "x-offset": offset, "x-size": offset + len(data)}
    return SimpleNamespace(read=lambda: data, headers=headers)


def follow(answers, sink):
    answers = iter(answers)

    def answer(method, path):
        if (found := next(answers)) is AWAY:
            raise PoolUnreachable("It is away.")
        assert f"offset={len(sink.getvalue())}&" in path
        return found

    return tail.Tail(SimpleNamespace(open=answer), "1.0", {tail.STDOUT: sink}).follow()


@pytest.fixture(autouse=True)
def fake_sleep(monkeypatch, clock):
    monkeypatch.setattr(tail, "time", SimpleNamespace(sleep=clock.move, monotonic=clock.read))


def test_follow_resumes_after_an_outage_and_reports_it_once(capsys):
    answers = [piece(b"one", 0), AWAY, AWAY, piece(b" two", 3, "completed"), piece(b"", 7, "completed")]
    assert (follow(answers, sink := io.BytesIO()), sink.getvalue()) == ("completed", b"one two")
    assert capsys.readouterr().err.count("It is away. Trying again for 60 seconds.") == 1


@pytest.mark.parametrize(("heard", "least", "most"), [([], 10, 11), ([piece(b"one", 0)], 70, 81)])
def test_follow_gives_up_after_a_minute_or_at_once_if_nothing_ever_answered(clock, heard, least, most):
    began = clock.now
    timeouts = iter(lambda: clock.move(10) or AWAY, "never")
    with pytest.raises(PoolUnreachable):
        follow(chain(heard, timeouts), io.BytesIO())
    assert least <= clock.now - began < most
