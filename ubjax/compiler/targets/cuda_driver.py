"""The few calls of NVIDIA's driver API that load and launch PTX. Any machine with a card has it."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator, Sequence
from typing import Any


class CudaError(RuntimeError):
    """The driver is missing, or one of its calls failed."""


@functools.cache
def load_library() -> Any:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise CudaError(f"Cannot load the CUDA driver: {error}") from error


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(load_library(), name)(*arguments):
        message = ctypes.c_char_p()
        load_library().cuGetErrorString(status, ctypes.byref(message))
        raise CudaError(f"{name} returned {status}: {(message.value or b'unknown').decode()}")


class Module:
    """PTX with an entry `run_batch`, loaded in a device's primary context, which JAX uses too."""

    def __init__(self, ordinal: int, ptx: bytes) -> None:
        device, module = ctypes.c_int(), ctypes.c_void_p()
        self._context = ctypes.c_void_p()
        self._function = ctypes.c_void_p()
        _call("cuInit", 0)
        _call("cuDeviceGet", ctypes.byref(device), ordinal)
        _call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), device)
        with self._activate():
            _call("cuModuleLoadData", ctypes.byref(module), ptx)
            _call("cuModuleGetFunction", ctypes.byref(self._function), module, b"run_batch")

    @contextlib.contextmanager
    def _activate(self) -> Iterator[None]:
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))

    def launch(self, block_count: int, block_size: int, arguments: Sequence[int]) -> None:
        """Starts the kernel. Each argument is 64 bits: a device pointer or a count."""
        values = (ctypes.c_uint64 * len(arguments))(*arguments)
        addresses = range(ctypes.addressof(values), ctypes.addressof(values) + 8 * len(values), 8)
        table = (ctypes.c_void_p * len(values))(*addresses)
        dimensions = block_count, 1, 1, block_size, 1, 1
        with self._activate():
            _call("cuLaunchKernel", self._function, *dimensions, 0, None, table, None)

    def synchronize(self) -> None:
        with self._activate():
            _call("cuCtxSynchronize")

    def copy_to_host(self, target: ctypes.c_void_p, source: int, byte_count: int) -> None:
        with self._activate():
            _call("cuMemcpyDtoH_v2", target, ctypes.c_uint64(source), ctypes.c_size_t(byte_count))
