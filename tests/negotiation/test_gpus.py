"""From GPUs, found or declared, to the devices that a job is given. NVML's answers are made up here."""

from types import SimpleNamespace

import pynvml
import pytest

from scheduler.agent.hardware import detect_hardware
from scheduler.models import Run
from tests.negotiation.helpers import running, submit

pytestmark = pytest.mark.django_db


@pytest.fixture
def two_gpus(monkeypatch):
    answers = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": int,
        "nvmlDeviceGetUUID": "GPU-{}".format,
        "nvmlDeviceGetName": lambda device: "A100",
        "nvmlDeviceGetCudaComputeCapability": lambda device: (8, 0),
        "nvmlDeviceGetMemoryInfo": lambda device: SimpleNamespace(total=(80, 40)[device] << 30),
        "nvmlSystemGetCudaDriverVersion": lambda: 12040,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)


def test_found_gpus_are_matched_by_their_properties_and_given_to_one_job_each(grid, two_gpus, tmp_path):
    agent, found = grid.join(), detect_hardware(str(tmp_path))
    agent.hardware.gpus, agent.hardware.gpu_properties = found.gpus, found.gpu_properties
    agent.connect()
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
    given = {spec.job: spec.environment["CUDA_VISIBLE_DEVICES"] for spec in agent.runs.values()}
    assert given == {"3.0": "GPU-0", "3.1": "GPU-1", "4.0": ""}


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
