import os
import signal
import subprocess
import sys
from pathlib import Path

FAULTY = {"PYTHONPATH": str(Path(__file__).with_name("faulty_library"))}
SERVER = """
import pathlib, sys
from caraway.language import classads
from caraway.language.expression_guards.containment import CONTAINMENT
CONTAINMENT.start(pathlib.Path(sys.argv[1]))
for word in sys.argv[2:]:
    value = classads.evaluate("strcat(Word)", {"word": f'"{word}"'})
    print(getattr(value, "cause", value))
"""
KILLED = "it has killed a process that tried"


def run_server(folder, *words, **variables):
    """The exit status and the values of a process that evaluates one expression for each word."""
    command = [sys.executable, "-c", SERVER, folder, *words]
    environment = os.environ | FAULTY | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout.splitlines()


def test_an_evaluation_kills_one_process_and_no_later_one(tmp_path):
    assert run_server(tmp_path, "abort")[0] == -signal.SIGABRT
    assert run_server(tmp_path, "ash", "abort", "elm", "spin") == (0, ["ash", KILLED, "elm", KILLED])
    for path in tmp_path.glob("suspect-*"):
        os.utime(path, (0, 0))  # long ago
    assert run_server(tmp_path, "abort") == (0, [KILLED])


def test_an_evaluation_that_was_under_way_when_a_process_was_killed_keeps_its_value(tmp_path):
    assert run_server(tmp_path, "kill", KILLED_WHILE_EVALUATING="yes")[0] == -signal.SIGKILL
    assert run_server(tmp_path, "kill") == (0, ["kill"])
    assert not list(tmp_path.glob("lethal-*"))


def test_a_process_that_ends_between_evaluations_leaves_no_suspect(tmp_path):
    for _ in range(2):
        assert run_server(tmp_path, "ash") == (0, ["ash"])
    assert not list(tmp_path.glob("suspect-*"))
