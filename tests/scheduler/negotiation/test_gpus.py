"""From GPUs, found or declared, to the devices that a job is given. NVML is a stand-in."""

import pytest

from caraway.agent.hardware.detection import detect_hardware
from caraway.agent.hardware.gpus import confining_environment
from caraway.errors import BadInput
from scheduler.models import Run
from tests.scheduler.negotiation.nvml import GPU_IS_LOST, NO_PERMISSION, NOT_SUPPORTED, Gpu, install
from tests.support.queue import running, submit

pytestmark = pytest.mark.django_db


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Gives the hardware that an agent finds on a machine with these GPUs."""

    def detect(*gpus, visible=None):
        install(monkeypatch, gpus)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        return detect_hardware(str(tmp_path))

    return detect


def join(grid, found):
    agent = grid.join(cpus=8)
    for name in ("gpus", "gpu_properties", "allowed_gpus"):
        setattr(agent.hardware, name, getattr(found, name))
    agent.connect()
    return agent


def given(agent):
    return {spec.job: spec.environment["CUDA_VISIBLE_DEVICES"] for spec in agent.runs.values()}


def split_gpu():
    return Gpu("GPU-bb", instances={0: Gpu("MIG-x", gigabytes=20), 2: Gpu("MIG-y", gigabytes=10)})


def test_found_gpus_are_matched_by_their_properties_and_given_to_one_job_each(grid, machine):
    agent = join(grid, machine(Gpu("GPU-0"), Gpu("GPU-1", gigabytes=40)))
    submit(grid, 1, "request_gpus = 1", "gpus_minimum_memory = 60 GB")
    submit(grid, 1, "request_gpus = 1", "gpus_minimum_capability = 9.0")
    wishes = (
        "gpus_minimum_memory = 40 GB",
        "gpus_minimum_runtime = 12.1",
        'require_gpus = DeviceName == "A100"',
    )
    submit(grid, 3, "request_gpus = 1", *wishes)
    submit(grid, 1)
    grid.negotiate()
    assert running() == ["3.0", "3.1", "4.0"]
    assert given(agent) == {"3.0": "GPU-0", "3.1": "GPU-1", "4.0": ""}


def test_each_device_goes_to_one_job_and_comes_back(grid):
    grid.configure('MACHINE_RESOURCE_GPUs = "GPU-a, GPU-b, GPU-c"')
    agent = grid.join(cpus=8)
    submit(grid, 1, "request_gpus = 2")
    submit(grid, 3, "request_gpus = 1")
    submit(grid, 1)

    def devices():
        return {run.job.label: run.devices.get("gpus") for run in Run.objects.open()}

    grid.negotiate()
    assert devices() == {"1.0": ["GPU-a", "GPU-b"], "2.0": ["GPU-c"], "3.0": None}
    assert agent.runs[grid.job("1.0").run_id].environment["CUDA_VISIBLE_DEVICES"] == "GPU-a,GPU-b"
    grid.finish("1.0")
    grid.negotiate()
    assert devices() == {"2.0": ["GPU-c"], "2.1": ["GPU-a"], "2.2": ["GPU-b"], "3.0": None}


def test_require_gpus_is_tested_against_the_machines_gpu_properties(grid):
    grid.configure("MACHINE_RESOURCE_GPUs = 4\nGPUs_Capability = 7.5\nSTARTD_ATTRS = GPUs_Capability")
    grid.join()
    submit(grid, 1, "request_gpus = 1", "gpus_minimum_capability = 8.0")
    submit(grid, 1, "request_gpus = 1", "require_gpus = Capability > 7")
    grid.negotiate()
    assert running() == ["2.0"]


@pytest.mark.parametrize(
    ("call", "error", "offered", "unknown"),
    [
        ("GetHandleByIndex_v2", NO_PERMISSION, ["GPU-1"], set()),
        ("GetUUID", NOT_SUPPORTED, ["GPU-1"], set()),
        ("GetMemoryInfo", GPU_IS_LOST, ["GPU-1"], set()),
        ("GetName", NOT_SUPPORTED, ["GPU-0", "GPU-1"], set()),
        ("GetMemoryInfo", NOT_SUPPORTED, ["GPU-0", "GPU-1"], {"GlobalMemoryMb"}),
        ("GetCudaComputeCapability", NOT_SUPPORTED, ["GPU-0", "GPU-1"], {"Capability"}),
    ],
)
def test_a_call_that_one_gpu_refuses_hides_no_other(machine, call, error, offered, unknown):
    found = machine(Gpu("GPU-0", refuses={call: error}), Gpu("GPU-1"))
    assert found.gpus == offered
    properties = {"DeviceName", "Capability", "GlobalMemoryMb", "MaxSupportedVersion"}
    assert found.gpu_properties.keys() == properties - unknown


@pytest.mark.parametrize(
    ("visible", "offered"),
    [
        (None, "GPU-aa1 GPU-aa2 MIG-x MIG-y"),
        ("", ""),
        ("NoDevFiles", ""),
        ("2,0", "GPU-aa2 GPU-aa1"),
        ("0,-1,2", "GPU-aa1"),
        ("0,9,2", "GPU-aa1"),
        ("3,0", "GPU-aa1"),
        ("GPU-aa2", "GPU-aa2"),
        ("GPU-aa", ""),
        ("GPU-b", "MIG-x MIG-y"),
        ("MIG-y", "MIG-y"),
        ("MIG-GPU-bb/3/0", "MIG-y"),
    ],
)
def test_an_agent_offers_only_what_its_own_cuda_visible_devices_names(machine, visible, offered):
    lost = Gpu("GPU-cc", refuses={"GetHandleByIndex_v2": GPU_IS_LOST})
    assert machine(Gpu("GPU-aa1"), split_gpu(), Gpu("GPU-aa2"), lost, visible=visible).gpus == offered.split()


@pytest.mark.parametrize(
    ("declared", "visible", "expected"),
    [
        ("CUDA0, CUDA1", None, ["0", "1"]),
        ("CUDA0, CUDA1", "GPU-b", ["1"]),
        ("GPU-a, GPU-b", "1", ["GPU-b"]),
        ("2", "1", ["GPU-bb"]),
    ],
)
def test_declared_gpus_reach_cuda_by_its_own_names_and_within_the_agents(
    grid, machine, declared, visible, expected
):
    grid.configure(f"MACHINE_RESOURCE_GPUs = {declared}")
    agent = join(grid, machine(Gpu("GPU-aa"), Gpu("GPU-bb"), visible=visible))
    submit(grid, 2, "request_gpus = 1")
    grid.negotiate()
    assert sorted(given(agent).values()) == expected


def test_a_declared_gpu_that_cuda_would_not_know_is_refused(grid):
    with pytest.raises(BadInput, match="left, which CUDA would not know"):
        grid.configure("MACHINE_RESOURCE_GPUs = left, right")


def test_a_job_on_a_slot_without_gpus_sees_no_more_than_its_agent(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert confining_environment({"CUDA_VISIBLE_DEVICES": "0"}) == {"CUDA_VISIBLE_DEVICES": ""}
    assert confining_environment({"CUDA_VISIBLE_DEVICES": "0", "_CONDOR_AssignedGPUs": "0"}) == {}


def test_a_gpu_in_mig_mode_is_offered_as_its_instances_and_one_to_a_job(grid, machine):
    found = machine(split_gpu(), Gpu("GPU-unsplit", instances={}))
    assert (found.gpu_properties["GlobalMemoryMb"], found.gpu_properties["Capability"]) == (10240, 8.0)
    agent = join(grid, found)
    submit(grid, 1, "request_gpus = 2")
    submit(grid, 3, "request_gpus = 1")
    submit(grid, 1)
    grid.negotiate()
    assert given(agent) == {"2.0": "MIG-x", "2.1": "MIG-y", "3.0": ""}
