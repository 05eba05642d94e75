"""Choosing a back end for a program, and compiling each program once in a process."""

import collections
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax

from ubjax.compiler.graph import UnsupportedError
from ubjax.compiler.jax_settings import use_standard_settings
from ubjax.compiler.program import Program
from ubjax.compiler.schedule import choose_cpu_schedule, choose_gpu_schedule
from ubjax.compiler.targets.cpu import CpuKernel
from ubjax.compiler.targets.cuda import CudaKernel
from ubjax.compiler.targets.kernel import Kernel
from ubjax.compiler.targets.xla import EagerKernel, XlaKernel

BACKENDS = ("auto", "llvm", "xla")


class LruCache:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get_or_build[Built](self, key: Hashable, build: Callable[[], Built]) -> Built:
        entry = self._entries[key] = self._entries.pop(key) if key in self._entries else build()
        if len(self._entries) > self._capacity:
            self._entries.popitem(last=False)
        return entry


# An XLA executable holds tens of megabytes, and an LLVM one less than one.
_kernels = {"llvm": LruCache(512), "xla": LruCache(16)}
_programs = LruCache(256)
_scratch_sizes = LruCache(256)


def is_cuda(device: jax.Device) -> bool:
    return "cuda" in device.client.platform_version.lower()


def choose_backend(requested: str, programs: Sequence[Program], device: jax.Device) -> str:
    """Return "llvm", "xla" or "eager" for all `programs`. Only the last one's cost is considered.

    "auto" takes "llvm" if it supports the programs, unless a round multiplies large matrices.
    """
    if jax.config.jax_disable_jit:
        return "eager"
    if requested == "xla":
        return "xla"

    try:
        *_, summary = (_intern(program).summary for program in programs)
    except UnsupportedError:
        if requested == "llvm":
            raise
        return "xla"
    is_faster = (device.platform == "cpu" or is_cuda(device)) and not summary.has_large_product
    return "llvm" if is_faster or requested == "llvm" else "xla"


@use_standard_settings()
def compile_program(
    program: Program, backend: str, devices: Sequence[jax.Device], batch_size: int
) -> Kernel:
    """A kernel for about `batch_size` seeds on each device."""
    if backend == "eager":
        return EagerKernel(program)

    program = _intern(program)
    key: Hashable
    build: Callable[[], Kernel]
    if backend == "xla":
        key = tuple(devices), batch_size
        build = functools.partial(XlaKernel, program, devices, batch_size)
    elif is_cuda(devices[0]):
        schedule = choose_gpu_schedule(program.summary)
        key = tuple(devices), schedule
        build = functools.partial(CudaKernel, program, devices, schedule)
    else:
        key = schedule = choose_cpu_schedule(program.summary, batch_size)
        build = functools.partial(CpuKernel, program, schedule)
    return _kernels[backend].get_or_build((program.digest or program, key), build)


@use_standard_settings()
def count_gpu_scratch_bytes(program: Program) -> int:
    """The temporaries that the CUDA target allocates for each seed of a launch."""
    program = _intern(program)
    schedule = choose_gpu_schedule(program.summary)
    key = program.digest or program, schedule
    return _scratch_sizes.get_or_build(key, lambda: program.lower(schedule).scratch_bytes)


def _intern(program: Program) -> Program:
    """Return the cached program with the same digest, if any, to reuse its graph."""
    return _programs.get_or_build(program.digest, program.strip) if program.digest else program
