"""A short run of `make chaos`, and proof that its checker notices a broken product."""

import os
import shutil
import subprocess
import sys

import pytest

from benchmarks.chaos.faults import KINDS, plan
from benchmarks.chaos.site import ACCESS_POINT
from tests.support.paths import ROOT

pytestmark = pytest.mark.long

# By the violation that it must cause: a module, and what is added to its end.
SABOTAGE = {
    "ran twice at once": (
        "caraway/agent/supervisor/main.py",
        "Supervisor.on_lease = lambda self, sent, seconds: self.leases.renew(sent + 3600, seconds)",
    ),
    "ran after its result": (
        "caraway/agent/supervisor/launch.py",
        "def open_launch(account, command, *rest, once=open_launch):\n"
        "    twice = ['/bin/sh', '-c', '\"$@\"; \"$@\"', 'sh'] * any('/short' in word for word in command)\n"
        "    return once(account, twice + command, *rest)",
    ),
    "wrong user log": (
        "caraway/agent/user_logs/writer.py",
        "def _append_once(append):\n    with open(append.path, 'ab') as log: log.write(append.data * 2)",
    ),
    "wrong output": (
        "caraway/transfer/writer.py",
        "def _rename_drafts(drafts, durable, rename=_rename_drafts):\n"
        "    for draft, _ in drafts * (not durable): os.truncate(draft, os.path.getsize(draft) // 2)\n"
        "    rename(drafts, durable)",
    ),
    "wrong result": (
        "caraway/agent/runs/results.py",
        "def result_of(*arguments, true_result=result_of):\n"
        "    result = true_result(*arguments)\n"
        "    if result.exit_code == 11 and result.run % 2: result.exit_code = 12\n"
        "    return result",
    ),
    "scratch folder left": ("caraway/agent/scratch.py", "_remove_if_small = lambda path: '/run_' in path"),
    "lost submission": (
        "caraway/client/submission.py",
        "def send(*arguments, send=send, **options):\n"
        "    if 'max_retries' in options['source']: return {'cluster': 1, 'warnings': []}\n"
        "    return send(*arguments, **options)",
    ),
}


def chaos(kind, *flags, **environment):
    command = [sys.executable, "-m", "benchmarks.chaos", "--pool", kind, *map(str, flags)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    return done.returncode, done.stdout.rpartition("\nSeed ")[2]


def test_a_seed_fixes_the_plan_and_every_kind_has_its_turn():
    kinds = KINDS["caraway-full"]
    assert plan(kinds, 200, 1) == plan(kinds, 200, 1) != plan(kinds, 200, 2)
    assert {fault.kind for fault in plan(kinds, len(kinds), 1)} == set(kinds)


def test_one_fault_of_each_kind_does_no_harm(kind):
    code, report = chaos(kind, "--seed", 1, "--faults", len(KINDS[kind]))
    assert (code, report.splitlines()[-1]) == (0, "0 violations")
    assert all(f"1  {each.name}\n" in report for each in KINDS[kind])


@pytest.mark.once("the product is broken in the agent and the client")
def test_the_checker_notices_each_way_in_which_the_product_was_broken(kind, tmp_path):
    for folder in ("caraway", "console", "scheduler", "static", "templates"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "caraway_entry.py", tmp_path)  # which keeps its own folder first on the path
    for module, addition in SABOTAGE.values():
        with (tmp_path / module).open("a") as file:
            file.write(f"\n{addition}\n")
    # Were the access point cut off, a job's second run might wait for its files until the first was dead
    [fault] = plan([each for each in KINDS[kind] if each.name == "long partition"], 1, seed=5)
    assert fault.machine != ACCESS_POINT
    flags = ("--seed", 5, "--faults", 1, "--only", fault.kind.name, "--settle", 0)
    flags += ("--stretch", 2)  # a lease does not count the time in which the server is stalled
    code, report = chaos(kind, *flags, PYTHONPATH=str(tmp_path))
    assert code == 1
    assert [violation for violation in SABOTAGE if f"  {violation}\n" not in report] == []
