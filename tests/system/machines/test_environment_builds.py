"""Whose account builds an environment, who can use it, and when it is built again."""

import os
import shutil
from pathlib import Path

import pytest

from caraway.agent.environments.builders import Program
from caraway.protocol import EnvironmentFile
from tests.support import packages
from tests.support.commands import lines_of
from tests.support.real_machine import RealMachine

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root gives jobs accounts of their own")


@pytest.fixture
def machine(reachable_folder):
    with RealMachine(reachable_folder) as started:
        started.agent.runs.preparer.environments.builders.find()
        yield started


def using(machine, first="pass", owner="ada", text="./source\n", was_held=False):
    """RunSpec's fields for a job under a slot's uid. Each build adds its uid to the file `builds`."""
    work = machine.work
    (work / "builds").touch()
    (work / "builds").chmod(0o666)
    packages.project(work / "source", f"print(os.getuid(), file=open('{work}/builds', 'a')); {first}")
    (work / "r.txt").write_text(text)
    file = EnvironmentFile(name="r.txt", path=f"{work}/r.txt", was_held=was_held)
    return {"environment_file": file, "account": None, "owner": owner}


def builds(machine):
    return lines_of(machine.work / "builds")


def test_each_owner_has_a_build_of_their_own_which_no_job_can_change(machine):
    uid, prefix = machine.run("id -u; echo $VIRTUAL_ENV", **using(machine)).split()
    assert uid != "0"
    assert builds(machine) == [uid]
    (machine.work / "greeting").mkdir()
    assert machine.run(["greeting"], slot_index=2, directory=str(machine.work), **using(machine)) == "hello\n"
    assert "denied" in machine.run("! touch $VIRTUAL_ENV/bin/new", **using(machine))
    assert len(builds(machine)) == 1
    assert (
        machine.run(f"! [ -r {prefix}/bin/greeting ] && greeting", **using(machine, owner="bo")) == "hello\n"
    )
    assert len(builds(machine)) == 2
    assert sorted(os.listdir(Path(prefix).parent)) == ["activation.json", "env"]


def test_uv_serves_from_a_folder_that_jobs_cannot_enter(machine):
    builders = machine.agent.runs.preparer.environments.builders
    (machine.folder / "private").mkdir(0o700)
    builders.uv = Program(shutil.copy(builders.uv.path, machine.folder / "private"), builders.uv.version)
    assert machine.run("greeting", **using(machine)) == "hello\n"


def test_a_failed_build_is_not_repeated_for_its_cluster_until_a_job_is_released(machine):
    for job, was_held, count in (("1.0", False, 1), ("1.1", False, 1), ("1.0", True, 2), ("2.0", False, 3)):
        fields = using(machine, "sys.exit('no compiler')", was_held=was_held)
        assert "no compiler" in machine.start("true", job=job, **fields).wait().failure.reason
        assert len(builds(machine)) == count


def test_a_hold_reason_has_no_secret(machine):
    first = "sys.exit(open('../../requirements.txt').read() + 'https://ada:hunter2@example.org/?key=sesame')"
    fields = using(machine, first, text="--no-binary ${TOKEN}\n./source\n")
    reason = machine.start("true", environment={"TOKEN": "swordfish"}, **fields).wait().failure.reason
    assert "--no-binary ***" in reason
    assert "https://example.org/" in reason
    assert not any(secret in reason for secret in ("swordfish", "hunter2", "sesame"))


def test_when_the_job_that_builds_is_removed_one_that_waits_takes_over(machine):
    fields = using(machine, f"len(open('{machine.work}/builds').readlines()) > 1 or time.sleep(90)")
    first = machine.start("greeting", **fields)
    machine.until(lambda: builds(machine))
    second = machine.start("greeting", **fields)
    machine.order(kill=[first.id])
    assert (first.wait().failure, second.wait().exit_code, second.output) == (None, 0, "hello\n")


def test_a_package_that_is_edited_during_its_build_is_built_again(machine):
    wait = f"os.system('timeout 90 sh -c \"until [ -e {machine.work}/go ]; do sleep 0.05; done\"')"
    job = machine.start("greeting", **using(machine, wait))
    machine.until(lambda: builds(machine))
    packages.project(machine.work / "source", words="edited")
    (machine.work / "go").touch()
    assert job.lines() == ["edited"]
