"""One contiguous row for each lane, such as a table's, moved by vector transposes.

That takes a third of the time of moving the elements one by one.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

from ubjax.compiler.arrays import Array, Indices
from ubjax.compiler.emitter import Emitter
from ubjax.compiler.values import Index, Ramp, Value, add_indices, scale_index

_CHUNK = 4
_CHUNK_COST = 12


def is_transposable(table: Array, shape: Sequence[int], window_sizes: Sequence[int]) -> bool:
    """Whether an array of `shape` is one window along the last axis of a table of 32-bit words."""
    length = window_sizes[-1]
    is_row = length > 1 and shape[-1] == math.prod(shape) == length
    is_contiguous = table.buffer is not None and table.buffer.element_stride == 1
    return is_row and is_contiguous and table.dtype.itemsize == 4


def read_rows(emitter: Emitter, target: Array, read_chunk: Callable[[Indices], Value]) -> None:
    def read(indices: Indices, elements: list[Indices]) -> None:
        lanes = range(emitter.schedule.lane_count)
        chunks = [emitter.emit_for_lane(lane, lambda: read_chunk(indices)) for lane in lanes]
        padding = [offset % len(elements) for offset in range(_CHUNK)]
        chunks = [emitter.builder.emit_shuffle(chunk, padding) for chunk in chunks]
        groups = [
            emitter.builder.emit_concatenation(chunks[first::_CHUNK]) for first in range(_CHUNK)
        ]
        for element, vector in zip(elements, _transpose(groups), strict=False):
            emitter.write(target, element, vector)

    _emit_chunks(emitter, target.shape, read)


def write_rows(
    emitter: Emitter, source: Array, write_chunk: Callable[[Indices, Value], None]
) -> None:
    builder, lane_count = emitter.builder, emitter.schedule.lane_count

    def write(indices: Indices, elements: list[Indices]) -> None:
        vectors = [builder.broadcast(emitter.read(source, i), lane_count) for i in elements]
        groups = _transpose((vectors * _CHUNK)[:_CHUNK])
        for lane in range(lane_count):
            start = lane - lane % _CHUNK
            chunk = builder.emit_shuffle(groups[lane % _CHUNK], range(start, start + len(elements)))
            emitter.emit_for_lane(lane, functools.partial(write_chunk, indices, chunk))

    _emit_chunks(emitter, source.shape, write)


def copy_rows(emitter: Emitter, target: Array, source: Array) -> None:
    """Between two buffers, of which one is interleaved across lanes."""
    target, source = (dataclasses.replace(a, shape=(a.size,)) for a in (target, source))
    if is_transposable(source, source.shape, source.shape):
        read_rows(emitter, target, functools.partial(emitter.read, source))
    else:
        write_rows(emitter, source, functools.partial(emitter.write, target))


def _emit_chunks(
    emitter: Emitter, shape: Sequence[int], body: Callable[[Indices, list[Indices]], None]
) -> None:
    """Calls `body` with each chunk's indices as one vector, and one by one. Two may overlap."""
    leading = (0,) * (len(shape) - 1)
    size = min(_CHUNK, shape[-1])

    def emit_chunk(start: Index) -> None:
        elements: list[Indices] = [(*leading, add_indices(start, offset)) for offset in range(size)]
        body((*leading, Ramp(emitter.builder, start, size)), elements)

    count, remainder = divmod(shape[-1], size)
    emitter.emit_range(count, lambda i, _: emit_chunk(scale_index(i, size)), cost=_CHUNK_COST)
    if remainder:
        emit_chunk(shape[-1] - size)


def _transpose(vectors: Sequence[Value]) -> list[Value]:
    """Transposes each 4 x 4 block of four vectors, by two rounds of interleaving."""
    builder, width = vectors[0].builder, vectors[0].width
    low, high = (
        [
            block + offset + side
            for block in range(0, width, _CHUNK)
            for offset in offsets
            for side in (0, width)
        ]
        for offsets in ((0, 1), (2, 3))
    )
    for _ in range(2):
        pairs = (vectors[0], vectors[2]), (vectors[1], vectors[3])
        vectors = [builder.emit_shuffle(a, half, b) for a, b in pairs for half in (low, high)]
    return list(vectors)
