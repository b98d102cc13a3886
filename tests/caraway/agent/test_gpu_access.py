"""Which of the driver's devices are closed to a job, on a host whose /proc and /sys are a folder's files."""

import os

import pytest

from caraway.agent.hardware.gpu_access import GpuAccess
from caraway.agent.hardware.gpus import detect_gpus
from tests.scheduler.negotiation import nvml

CAPS = 236
FILES = {
    "dev/null": "",
    "proc/devices": f"Character devices:\n195 nvidia\n{CAPS} nvidia-caps\n",
    "proc/driver/nvidia/gpus/0000:17:00.0/information": "GPU UUID: \t GPU-a\nDevice Minor: \t 1\n",
    "proc/driver/nvidia/gpus/0000:65:00.0/information": "GPU UUID: \t GPU-b\nDevice Minor: \t 0\n",
    "proc/driver/nvidia-caps/mig-minors": "config 1\nmonitor 2\ngpu0/gi1/access 12\ngpu0/gi1/ci0/access 13\n"
    "gpu0/gi2/access 21\ngpu0/gi2/ci0/access 22\n",
    "sys/bus/pci/devices/0000:17:00.0/drm/renderD128/dev": "226:128\n",
}
A = {(195, 1), (226, 128)}
B = {(195, 0)}


@pytest.fixture
def access_to(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def access(*gpus):
        nvml.install(monkeypatch, list(gpus))
        return GpuAccess(detect_gpus().found, tmp_path)

    return access


def closed(access, *given):
    return {(os.major(device), os.minor(device)) for device in access.hidden_from(given)}


@pytest.mark.parametrize("gpus", [[nvml.Gpu("GPU-a"), nvml.Gpu("GPU-b")], []], ids=["NVML", "no NVML"])
def test_a_gpu_is_known_by_its_uuid_or_index_and_not_by_its_nodes_number(access_to, gpus):
    access = access_to(*gpus)
    assert closed(access) == A | B
    assert closed(access, "GPU-a") == closed(access, "0") == B
    assert closed(access, "0", "1") == set()
    assert access.environment(["1"]) == {"CUDA_VISIBLE_DEVICES": "GPU-b"}


def test_a_gpu_that_does_not_answer_is_closed_too(access_to):
    lost = nvml.Gpu("GPU-b", refuses={"GetUUID": nvml.GPU_IS_LOST})
    assert closed(access_to(nvml.Gpu("GPU-a"), lost), "GPU-a") == B


def test_a_mig_instance_has_its_gpu_and_only_its_own_capabilities(access_to):
    split = nvml.Gpu("GPU-b", instances={0: nvml.Gpu("MIG-1"), 1: nvml.Gpu("MIG-2")})
    access = access_to(nvml.Gpu("GPU-a"), split)
    assert closed(access, "MIG-1") == A | {(CAPS, minor) for minor in (1, 2, 21, 22)}


def test_only_a_machine_with_gpus_says_that_it_cannot_close_them(access_to, tmp_path_factory):
    assert access_to().capability("the agent is not root").error.endswith("since the agent is not root.")
    bare = tmp_path_factory.mktemp("bare")
    (bare / "dev").mkdir()
    assert GpuAccess((), bare).capability("the agent is not root") is None
