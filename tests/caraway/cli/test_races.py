"""What happens in the pool, or to the command, between two of its requests."""

import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from caraway.cli.commands import history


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


UPLOADING = """
import signal, sys
from types import SimpleNamespace
from caraway.client import spool, submission
from caraway.language.submit import parse

def post(path, body):
    print(path, body.get("reason", ""))
    return {"cluster": 7, "spool": True}

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
spool.upload_inputs = lambda *_: signal.raise_signal(int(sys.argv[1]))
submission.send(SimpleNamespace(post=post), parse("executable = /bin/true\\nqueue"))
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_jobs_whose_upload_is_cut_short_are_removed(ending):
    done = subprocess.run(
        [sys.executable, "-c", UPLOADING, str(ending.value)], capture_output=True, text=True
    )
    assert done.returncode != 0
    assert done.stdout.splitlines()[1:] == [
        "/jobs/actions/remove Its input files were not spooled: the command was interrupted"
    ]
