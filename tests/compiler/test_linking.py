"""A kernel links and runs wherever the process has free address space."""

import subprocess
import sys

import pytest

from tests.paths import ROOT

# Leaves only one-page gaps, 4 GiB apart, at the addresses that mmap tries first.
SCRIPT = """
import ctypes
import mmap
import numpy as np
from tests.compiler.harness import compile_llvm

x = np.arange(8, dtype=np.float32)
compile_llvm(lambda x: x + 1.5, "lanes", x)
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p


def reserve(size):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    return libc.mmap(None, ctypes.c_size_t(size), 0, flags, -1, ctypes.c_long(0))


start = reserve(64 * 2**32)
for size in (2**24, 2**18, mmap.PAGESIZE):
    while start < reserve(size) < 2**63:
        pass
for index in range(1, 64):
    libc.munmap(ctypes.c_void_p(start + index * 2**32), ctypes.c_size_t(mmap.PAGESIZE))
for factor in (2.5, 3.5, 4.5):
    (result,) = compile_llvm(lambda x: x * factor, "lanes", x)(x)
    np.testing.assert_array_equal(result, x * factor)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="relies on how Linux chooses addresses")
def test_code_and_constants_stay_within_a_32_bit_offset():
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=ROOT, check=True, timeout=60)
