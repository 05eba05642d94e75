"""The memory through which a loop calls its prefetch function, and reads the results."""

import math
from collections.abc import Sequence

import numpy as np

from ubjax.compiler.arrays import Array
from ubjax.compiler.emitter import Emitter
from ubjax.compiler.graph import Variable
from ubjax.compiler.materialization import assign
from ubjax.compiler.prefetch import Prefetch
from ubjax.compiler.values import BOOL, INT32, Ramp, Value


class PrefetchBuffers:
    """Holds the outputs for `lane_count` consecutive values of the counter."""

    def __init__(
        self,
        emitter: Emitter,
        prefetch: Prefetch,
        function_name: str,
        shared: Sequence[Array],
        scratch_bytes: int,
        lane_count: int,
    ) -> None:
        self.prefetch = prefetch
        self._emitter = emitter
        self._counters = self._allocate((lane_count,), INT32)
        self._blocks = [self._allocate((lane_count, *v.shape), v.dtype) for v in prefetch.outputs]
        self._valid_count = self._allocate((), INT32)
        zero = emitter.builder.make_constant(0, INT32)
        emitter.write(self._valid_count, (), zero)
        emitter.write(self._counters, (0,), zero)
        scratch = self._allocate((scratch_bytes,), np.dtype(np.uint8))
        arrays = [scratch, *map(self._store_argument, shared), self._counters, *self._blocks]
        pointers = ", ".join(f"ptr {array.buffer.pointer}" for array in arrays if array.buffer)
        self._call = f"call void @{function_name}({pointers})"

    def read_outputs(self, carries: Sequence[Array]) -> dict[Variable, Array]:
        """The outputs for this iteration. It first refills the buffers if they lack them."""
        emitter, builder = self._emitter, self._emitter.builder
        (lane_count,) = self._counters.shape
        counter = emitter.read(emitter.snapshot(carries[self.prefetch.counter_index]))

        def load_offset() -> Value:
            return counter - emitter.read(emitter.snapshot(self._counters), (0,))

        valid_count = emitter.read(emitter.snapshot(self._valid_count))
        with builder.emit_if(load_offset().view(np.uint32) >= valid_count.view(np.uint32)):
            lanes = Ramp(builder, 0, lane_count)
            emitter.write(self._counters, (lanes,), lanes + counter)
            emitter.write(self._valid_count, (), builder.make_constant(lane_count, INT32))
            builder.lines.append(self._call)
        offset = load_offset()

        def view_row(output: Variable, block: Array) -> Array:
            return emitter.make_lazy(output, lambda i: emitter.read(block, (offset, *i)), [block])

        pairs = zip(self.prefetch.outputs, self._blocks, strict=True)
        return {output: view_row(output, block) for output, block in pairs}

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        byte_count = math.prod(shape) * dtype.itemsize
        memory = self._emitter.allocate(Array((byte_count,), np.dtype(np.uint8), False)).buffer
        assert memory
        return self._emitter.wrap_pointer(memory.pointer, Array(shape, dtype, False))

    def _store_argument(self, array: Array) -> Array:
        """The array in memory as NumPy stores it, which for a boolean temporary it is not."""
        if array.buffer and array.dtype != BOOL:
            return array
        stored = self._allocate(array.shape, array.dtype)
        assign(self._emitter, [stored], [array])
        return stored
