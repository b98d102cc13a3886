"""An agent that is not root has cgroups where they were delegated to it, and elsewhere says why not."""

import json
import os
import subprocess
import sys

import pytest

from caraway.agent.supervisor.cgroups import v1
from caraway.agent.supervisor.cgroups.cgroup import remove_folder
from tests.support.paths import ROOT
from tests.support.real_machine import cgroup_of

UID = 60590
AGENT = """
import json, pathlib, sys
from caraway.resources import Resources
from tests.support.real_machine import RealMachine

with RealMachine(pathlib.Path(sys.argv[1])) as machine:
    job = machine.start("for each in $(seq 30); do sleep 60 & done", Resources(max_processes=10))
    support = machine.agent.supervisor.cgroups
    limit = job.wait().usage.process_limit_reached
    print(json.dumps({"controllers": support.controllers, "error": support.error, "limit": limit}))
"""


@pytest.fixture
def delegated_cgroups(kernel):
    """Cgroups that belong to the account, as systemd's Delegate=yes leaves them."""
    is_v2 = (cgroup_of("self", "pids") / "cgroup.controllers").exists()
    if is_v2 and kernel == "host":
        pytest.skip("The guest tests v2, where a test has a cgroup of its own to give away")
    own = {cgroup_of("self", controller) for controller in v1.CONTROLLERS}
    folders = own if is_v2 else {each / f"delegated-{os.getpid()}" for each in own}
    for folder in folders:
        folder.mkdir(exist_ok=True)
        for name in (".", "cgroup.procs", *(["cgroup.subtree_control"] if is_v2 else ["tasks"])):
            os.chown(folder / name, UID, UID)
    yield folders
    assert not [tree for folder in folders for tree in folder.glob("caraway-jobs-*")]
    for folder in folders - own:
        remove_folder(str(folder))


def run_agent(folder, cgroups=()):
    def join():
        for cgroup in cgroups:
            (cgroup / "cgroup.procs").write_text("0")

    os.chown(folder, UID, UID)
    # The checkout may be in root's home
    may_read = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    as_account = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups", *may_read]
    command = [*as_account, sys.executable, "-c", AGENT, folder]
    return json.loads(subprocess.check_output(command, cwd=ROOT, preexec_fn=join, timeout=120))


def test_in_a_delegated_cgroup_its_jobs_are_limited(delegated_cgroups, reachable_folder):
    found = run_agent(reachable_folder, delegated_cgroups)
    assert (found["error"], found["limit"]) == ("", 10)
    assert {"cpu", "memory", "pids", "freezer"} <= set(found["controllers"])


def test_elsewhere_its_jobs_run_all_the_same(kernel, reachable_folder):
    found = run_agent(reachable_folder)
    assert (found["controllers"], found["limit"]) == ([], 0)
    assert found["error"].startswith("The agent is not root, and /sys/fs/cgroup/")
    assert found["error"].endswith(" is not delegated to its account")
