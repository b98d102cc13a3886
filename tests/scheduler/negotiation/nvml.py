"""A stand-in for libnvidia-ml, after NVIDIA's API reference. The real bindings call it."""

import ctypes
from dataclasses import dataclass, field

import pynvml

INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, GPU_IS_LOST = 2, 3, 4, 6, 15


@dataclass
class Gpu:
    """Or a MIG instance. `instances`, by position, puts a GPU in MIG mode."""

    uuid: str
    gigabytes: int = 80
    instances: dict | None = None
    refuses: dict = field(default_factory=dict)  # a call's name without nvmlDevice, and its error
    position: int | None = None


def _put(reference, value):
    reference._obj.value = value


class Library:
    """Each method is a C function: it writes through its last arguments, and returns an error or None."""

    def __init__(self, gpus):
        self.gpus, self.handles = gpus, {}

    def function(self, name):
        def call(*arguments):
            if name in ("nvmlInitWithFlags", "nvmlShutdown"):
                return 0
            short = name.removeprefix("nvmlDevice").removeprefix("nvmlSystem")
            if isinstance(arguments[0], pynvml.c_nvmlDevice_t):
                device = self.handles[ctypes.cast(arguments[0], ctypes.c_void_p).value]
                return device.refuses.get(short) or getattr(self, short)(device, *arguments[1:]) or 0
            return getattr(self, short)(*arguments) or 0

        return call

    def _give(self, device, reference):
        self.handles[id(device)] = device
        ctypes.cast(reference, ctypes.POINTER(ctypes.c_void_p))[0] = id(device)

    def GetCudaDriverVersion(self, version):
        _put(version, 12040)

    def GetCount_v2(self, count):
        _put(count, len(self.gpus))

    def GetHandleByIndex_v2(self, index, handle):
        gpu = self.gpus[index.value]
        return gpu.refuses.get("GetHandleByIndex_v2") or self._give(gpu, handle)

    def GetUUID(self, device, text, length):
        text.value = device.uuid.encode()

    def GetMinorNumber(self, device, number):
        _put(number, len(self.gpus) - 1 - self.gpus.index(device))  # they need not follow the indexes

    def GetName(self, device, text, length):
        text.value = b"A100" if device.position is None else f"A100 MIG {device.gigabytes}gb".encode()

    def GetCudaComputeCapability(self, device, major, minor):
        if device.position is not None:
            return INVALID_ARGUMENT
        _put(major, 8)
        return _put(minor, 0)

    def GetMemoryInfo(self, device, memory):
        if device.instances is not None:  # only a privileged caller may ask of the whole
            return NO_PERMISSION
        memory._obj.total = device.gigabytes << 30
        return None

    def GetMigMode(self, device, current, pending):
        return NOT_SUPPORTED if device.instances is None else _put(current, 1)

    def GetMaxMigDeviceCount(self, device, count):
        _put(count, 0 if device.instances is None else 7)

    def GetMigDeviceHandleByIndex(self, device, index, handle):
        if index.value not in device.instances:
            return NOT_FOUND
        device.instances[index.value].position = index.value
        return self._give(device.instances[index.value], handle)

    def GetGpuInstanceId(self, device, number):
        _put(number, device.position + 1)

    def GetComputeInstanceId(self, device, number):
        _put(number, 0)


def install(monkeypatch, gpus):
    monkeypatch.setattr(pynvml, "_LoadNvmlLibrary", lambda: None)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer", Library(gpus).function)
