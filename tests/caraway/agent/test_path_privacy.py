"""A path that a user names must not lead to what only the agent has open."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from caraway.agent.accounts import AccountFinder, describe_accounts
from caraway.agent.failures import RunFailure
from caraway.agent.requests import node_files
from caraway.agent.supervisor.launch import open_launch
from caraway.errors import BadInput
from caraway.protocol import ReadDag, ResolveSubmit

ACCOUNTS = AccountFinder(describe_accounts(allow_root=True, run_others_as_self=False))


ME = ACCOUNTS.rules.own


def test_a_jobs_input_cannot_be_one_of_the_agents_open_files(tmp_path):
    with (tmp_path / "private").open("w") as file:
        (tmp_path / "private").unlink()  # so that only the descriptor leads to it
        streams = (f"/proc/self/fd/{file.fileno()}", "", "")
        with pytest.raises(RunFailure, match="as standard input"):
            open_launch(ACCOUNTS.find(ME), ["/bin/cat"], {}, str(tmp_path), streams)


@pytest.mark.parametrize(
    "line",
    [
        "include : {open}",
        "include : pipe",
        "queue name from {open}",
        "executable = {open}",
    ],
)
def test_a_nodes_file_reaches_neither_the_agents_open_files_nor_a_pipe(tmp_path, line):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "private").write_text("arguments = private")
    with (tmp_path / "private").open() as file:
        (tmp_path / "private").unlink()
        path, script = f"/proc/self/fd/{file.fileno()}", SimpleNamespace(account=ACCOUNTS.find(ME))
        text = f"executable = /bin/true\n{line.format(open=path)}\n" + "queue" * ("queue" not in line)
        with pytest.raises(BadInput, match=r"not a regular file|No such file|does not exist"):
            node_files.resolve(ResolveSubmit(file="a.sub", text=text, directory=str(tmp_path)), script, None)
        with pytest.raises(BadInput, match="No such file"):
            node_files.read_dag(ReadDag(files=[path], directory=str(tmp_path)), script.account)


IN_A_TERMINAL = """
import os, signal
from caraway.agent.accounts import Account
from caraway.agent.supervisor.launch import open_launch
from caraway.transfer.writer import write_file
signal.signal(signal.SIGHUP, signal.SIG_IGN)
os.open(os.ttyname(os.openpty()[1]), os.O_RDWR)
for use in (
    lambda: open_launch(Account("me", "/", None), ["/bin/cat"], {}, "/", ("/dev/tty", "", "")),
    lambda: write_file("/dev/tty", "output", [b"text"], 0, 0o666),
):
    try:
        use()
    except Exception as error:
        print(error)
"""


def test_a_jobs_streams_and_outputs_cannot_be_the_agents_terminal():
    said = subprocess.check_output([sys.executable, "-c", IN_A_TERMINAL], text=True, start_new_session=True)
    assert said.count("A job has no terminal") == 2
