"""MOUNT_UNDER_SCRATCH, USER_JOB_WRAPPER and GPUs, from the configuration to what an agent is told."""

import pytest

from caraway import protocol
from caraway.errors import BadInput
from scheduler.execution import faults
from scheduler.models import Machine, State
from tests.support.fake_pool import SLEEPER


def spec_of(grid, settings, commands=""):
    grid.configure(settings)
    agent = grid.join()
    grid.submit(f"{SLEEPER}{commands}\nqueue")
    grid.negotiate()
    (spec,) = agent.runs.values()
    return spec


@pytest.mark.parametrize(("value", "folders"), [
    ("", []),
    ("/tmp, /var/tmp", ["/tmp", "/var/tmp"]),
    ('"/tmp,/var/tmp"', ["/tmp", "/var/tmp"]),
    ('ifThenElse(Tidy && TARGET.OpSys == "LINUX", "/tmp", "")', ["/tmp"]),
    ('ifThenElse(Tidy, "", "/tmp")', []),
    ('strcat("/tmp,", OSHomeDir)', ["/tmp", "~"]),
])  # fmt: skip
def test_the_folders_are_a_list_or_an_expression(grid, value, folders):
    assert spec_of(grid, f"MOUNT_UNDER_SCRATCH = {value}", "+Tidy = true").mount_under_scratch == folders


def test_a_job_for_which_the_expression_gives_no_string_does_not_start(grid):
    assert (
        "MOUNT_UNDER_SCRATCH must give a string" in spec_of(grid, "MOUNT_UNDER_SCRATCH = Tidy").failure.reason
    )


@pytest.mark.parametrize(("text", "message"), [
    ("MOUNT_UNDER_SCRATCH = /tmp, data", "full paths"),
    ("MOUNT_UNDER_SCRATCH = /tmp/..", "beneath /"),
    ("MOUNT_UNDER_SCRATCH = true", "must give a string"),
    ("USER_JOB_WRAPPER = wrap.sh", "full path"),
    ("TAG_SETTINGS_old = USER_JOB_WRAPPER = wrap.sh", "full path"),
    (f"HEALTH_CHECK = {'x' * 2001}", "use a script"),
], ids=lambda text: text[:40])  # fmt: skip
def test_a_value_that_no_job_could_use_is_refused(grid, text, message):
    with pytest.raises(BadInput, match=message):
        grid.configure(text)


def test_a_job_cannot_name_its_own_gpus(grid):
    claim = 'environment = "CUDA_VISIBLE_DEVICES=0 _CONDOR_AssignedGPUs=0"'
    assert spec_of(grid, "DETECT_GPUS = false", claim).gpus == []


def test_a_job_is_told_its_gpus_as_cuda_names_them(grid):
    assert spec_of(grid, "MACHINE_RESOURCE_GPUs = CUDA3", "request_gpus = 1").gpus == ["3"]


def test_a_wrappers_words_are_kept_out_of_what_any_user_may_read(grid):
    spec = spec_of(grid, "USER_JOB_WRAPPER = /site/wrap")
    failure = protocol.Failure(
        reason="It failed", detail="secret.csv", code=6, blame=protocol.Blame.OWNER_HERE
    )
    grid.agents["node1"].report(protocol.Ended(run=spec.id, ending=protocol.Ending.FAILED, failure=failure))
    (fault,) = faults.faults_of(Machine.objects.get())
    assert (grid.job("1.0").state, fault.reason, fault.detail) == (State.IDLE, "It failed", "secret.csv")
