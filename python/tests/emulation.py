"""Sends the optimisers' steps through the CUDA backend, on tests/cuda-stand-in.

Each step sees mirrors of the tensors in the stand-in's memory, which are then copied back. This
tests the native module's CUDA side, and nothing of PyTorch's.
"""

import ctypes
from ctypes import byref, c_int32, c_size_t, c_uint64, c_void_p
from functools import cache

from sgtula import _native
from sgtula.torch import _host, _optimizer

CUDA_DEVICE_TYPE = 2
RealEngine = _native.Engine
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Device:
    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        context, self.stream = c_void_p(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxPushCurrent_v2", context)
        self.call("cuStreamCreate", byref(self.stream), 1)
        self.addresses, self.in_use = {}, {}

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*arguments) == 0, name

    def mirror(self, storage):
        """A storage keeps its place on the device, as a real one would."""
        key = storage.data_ptr(), storage.nbytes()
        host, size = c_void_p(key[0]), c_size_t(key[1])
        if key not in self.addresses:
            self.addresses[key] = c_uint64()
            self.call("cuMemAlloc_v2", byref(self.addresses[key]), size)
        if key not in self.in_use:
            self.in_use[key] = storage
            self.call("cuMemcpyHtoDAsync_v2", self.addresses[key], host, size, self.stream)
        return self.addresses[key].value

    def copy_back(self):
        for key in self.in_use:
            host, size = c_void_p(key[0]), c_size_t(key[1])
            self.call("cuMemcpyDtoHAsync_v2", host, self.addresses[key], size, self.stream)
        self.call("cuStreamSynchronize", self.stream)
        self.in_use.clear()


device = cache(Device)


class Host(_host.Host):
    exchange_api = None

    @staticmethod
    def to_dlpack(tensor):
        capsule = _host.Host.to_dlpack(tensor)
        described = capsule_pointer(capsule, b"dltensor")
        data = c_uint64.from_address(described)
        if data.value and tensor.numel() and (storage := tensor.untyped_storage()).nbytes():
            data.value += device().mirror(storage) - storage.data_ptr()
        c_int32.from_address(described + 8).value = CUDA_DEVICE_TYPE
        return capsule

    @staticmethod
    def copy_into(target, source):
        device().copy_back()
        target.copy_(source)

    @staticmethod
    def stream(_):
        return device().stream.value

    @staticmethod
    def wait(_):
        device().call("cuStreamSynchronize", device().stream)


class LossScale(_host.LossScale):
    @staticmethod
    def device(_):
        return "cpu"


class Engine:
    def __init__(self, kind, host):
        self.real = RealEngine(kind, host)
        self.take_skipped = self.real.take_skipped

    def step(self, *arguments):
        try:
            return self.real.step(*arguments)
        finally:
            device().copy_back()


def install(monkeypatch):
    monkeypatch.setattr(_optimizer, "Host", Host)
    monkeypatch.setattr(_optimizer, "LossScale", LossScale)
    monkeypatch.setattr(_native, "Engine", Engine)
