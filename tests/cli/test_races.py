"""What happens in the pool, or to the command, between two of its requests."""

from types import SimpleNamespace

import pytest

from console.cli import spool, submitting
from console.cli.commands import history


def test_a_job_that_leaves_meanwhile_does_not_empty_the_history_since_another(monkeypatch, capsys):
    left = [3, 2, 1]

    def rows(path, query, limit):
        (column,) = query["columns"]
        found = [[f"{it}.0", it if column == "ClusterId" else it == 1] for it in left]
        left.insert(0, left[0] + 1)
        yield from found

    monkeypatch.setattr(history, "client_for", lambda _: SimpleNamespace(rows=rows))
    history.main(["-since", "1.0", "-af", "ClusterId"])
    assert capsys.readouterr().out == "3\n2\n"


@pytest.mark.parametrize("ending", [KeyboardInterrupt(), SystemExit(143)], ids=["Ctrl-C", "SIGTERM"])
def test_jobs_whose_upload_is_cut_short_are_removed(monkeypatch, ending):
    def upload(*_):
        raise ending

    calls = []
    monkeypatch.setattr(spool, "upload_inputs", upload)
    monkeypatch.setattr(submitting, "local_inputs", lambda *_: [])
    with pytest.raises(type(ending)):
        submitting._upload(SimpleNamespace(post=lambda *call: calls.append(call)), None, 7)
    reason = "Its input files were not spooled: the command was interrupted"
    assert calls == [("/jobs/actions/remove", {"ids": ["7"], "reason": reason})]
