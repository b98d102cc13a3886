"""From what NVML reports to the devices that a job is given. NVML's answers are made up here."""

from types import SimpleNamespace

import pynvml
import pytest

from scheduler.agent.hardware import detect_hardware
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
