"""The loops of a reduction. Its order depends only on shapes, so every schedule rounds alike."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ubjax.compiler.arrays import Array, Indices
from ubjax.compiler.emitter import Emitter
from ubjax.compiler.graph import Variable
from ubjax.compiler.values import Index, Ramp, Value, add_indices, minimum, scale_index

# A contiguous axis is cut into segments, each read as a matrix with the first of these numbers of
# columns that fits. A long axis starts with more, as one vector would wait on its own latency.
_COLUMN_COUNTS = (8, 4, 1)
_LONG_COLUMN_COUNTS, _LONG_AXIS = (32, *_COLUMN_COUNTS), 256
_BLOCK_SIZES = (4, 5, 3)
_LONG_BLOCK_SIZES = (2, 1)  # On a long axis, each output needs four accumulator registers.
# A product with rows this long fills the accumulator registers from one row, in memory order.
_WIDE_VECTOR = 64


class Monoid(NamedTuple):
    combine: Callable[[Value, Value], Value]
    get_identity: Callable[[np.dtype], Any]


class _Segment(NamedTuple):
    """Part of a contiguous axis, read as a matrix."""

    start: int
    row_count: int
    column_count: int


def _split_axis(length: int) -> Iterator[_Segment]:
    start = 0
    for column_count in _LONG_COLUMN_COUNTS if length >= _LONG_AXIS else _COLUMN_COUNTS:
        if row_count := (length - start) // column_count:
            yield _Segment(start, row_count, column_count)
            start += row_count * column_count


def _list_block(indices: Indices, axis: int, start: Index, size: int) -> list[Indices]:
    """`indices`, with each of `size` consecutive indices from `start` along `axis`."""
    return [(*indices[:axis], add_indices(start, i), *indices[axis + 1 :]) for i in range(size)]


def _split_vector(indices: Indices) -> list[Indices]:
    """Covers a `Ramp` with some whose width is a power of two. The last two may overlap.

    LLVM scalarises an accumulator of any other width, which is several times slower.
    """
    for axis, ramp in enumerate(indices):
        if isinstance(ramp, Ramp) and ramp.width.bit_count() > 1:
            width = min(1 << ramp.width.bit_length() - 1, _COLUMN_COUNTS[0])
            offsets = *range(0, ramp.width - width, width), ramp.width - width
            pieces = (Ramp(ramp.builder, add_indices(ramp.base, n), width) for n in offsets)
            return [(*indices[:axis], piece, *indices[axis + 1 :]) for piece in pieces]
    return [indices]


class Fold:
    """Folds `accumulate(output indices, reduced indices, total)` over `reduced_shape`.

    The methods work on a block: a few output elements that are folded in the same loop.
    """

    def __init__(
        self,
        emitter: Emitter,
        output: Variable,
        monoid: Monoid,
        reduced_shape: Sequence[int],
        accumulate: Callable[[Indices, Indices, Value], Value],
        cost: int,
    ) -> None:
        self._emitter = emitter
        self._output = output
        self._monoid = monoid
        self._reduced_shape = reduced_shape
        self._accumulate = accumulate
        self._cost = cost
        self._stored_columns: dict[_Segment, Array] = {}

    def emit(self, *, is_contiguous: bool, is_blocked: bool = False) -> Array:
        """Emits the loops, and returns the output.

        Args:
            is_contiguous: whether the inputs lie in memory along the last reduced axis. Then that
                axis is vectorised, and otherwise the output's last.
            is_blocked: whether neighbouring outputs share inputs, as they do in a product.
        """
        emitter, output = self._emitter, self._output
        if is_contiguous and emitter.schedule.vector_width > 1:
            return self._emit_from_vectors()
        fold = self._fold_contiguous if is_contiguous else self._fold_in_order
        if is_contiguous and emitter.schedule.is_cooperative:
            for segment in filter(self._is_long, _split_axis(self._reduced_shape[-1])):
                self._stored_columns[segment] = self._fold_all_columns(segment)
        if output.size == 1:
            return emitter.make_lazy(output, lambda indices: fold([indices])[0], ())
        target = emitter.allocate(output)
        block_axis, block_size, vector_width = self._choose_blocking(is_contiguous, is_blocked)
        shape = list(output.shape)
        last_start = shape[block_axis] - block_size
        shape[block_axis] = -(-shape[block_axis] // block_size)

        def emit_block(indices: Indices) -> None:
            start = scale_index(indices[block_axis], block_size)
            if last_start % block_size:  # The last two blocks overlap.
                start = (
                    min(start, last_start) if isinstance(start, int) else minimum(start, last_start)
                )
            block = _list_block(indices, block_axis, start, block_size)
            block = [piece for element in block for piece in _split_vector(element)]
            for element, total in zip(block, fold(block), strict=True):
                emitter.write(target, element, total)

        register_count = _WIDE_VECTOR // _COLUMN_COUNTS[0] if vector_width == _WIDE_VECTOR else 1
        self._cost *= register_count  # If unrolled, LLVM would serialise the registers' chains.
        cost = self._cost * block_size * math.prod(self._reduced_shape)
        emitter.emit_loop_nest(shape, emit_block, cost, vector_width=vector_width)
        return target

    def _choose_blocking(self, is_contiguous: bool, is_blocked: bool) -> tuple[int, int, int]:
        """The output axis along which a block lies, the block's size, and the vector width."""
        schedule, shape = self._emitter.schedule, self._output.shape
        *outer_axes, last_axis = (axis for axis, size in enumerate(shape) if size > 1)
        if not is_blocked or schedule.is_cooperative:
            return last_axis, 1, schedule.vector_width
        axis = last_axis
        if schedule.vector_width > 1:
            if shape[last_axis] >= _WIDE_VECTOR:
                return last_axis, 1, _WIDE_VECTOR
            if not outer_axes:
                return last_axis, 1, schedule.vector_width
            axis = outer_axes[-1]
        sizes = _LONG_BLOCK_SIZES if is_contiguous and self._has_long_axis else _BLOCK_SIZES
        fitting_sizes = (size for size in sizes if size <= shape[axis])
        size = min(fitting_sizes, key=lambda size: -shape[axis] % size, default=shape[axis])
        return axis, size, schedule.vector_width

    @property
    def _has_long_axis(self) -> bool:
        return self._reduced_shape[-1] >= _LONG_AXIS

    def _emit_from_vectors(self) -> Array:
        """Vectorises the reduced axis, and folds the vectors of a block into one of outputs."""
        emitter, output = self._emitter, self._output

        def fold_block(indices: Indices) -> Value:
            block = [indices]
            for axis, index in enumerate(indices):
                if isinstance(index, Ramp):
                    block = _list_block(indices, axis, index.base, index.width)
            totals = []
            for segment in _split_axis(self._reduced_shape[-1]):
                count = segment.column_count
                columns = Ramp(emitter.builder, 0, count) if count > 1 else 0
                totals.append(self._fold_vectors(self._fold_column(block, segment, columns)))
            return functools.reduce(self._monoid.combine, totals)

        if output.size == 1:
            return emitter.make_lazy(output, fold_block, ())
        target = emitter.allocate(output)
        block_size = _LONG_BLOCK_SIZES[0] if self._has_long_axis else _COLUMN_COUNTS[0]
        cost = self._cost * block_size * -(-math.prod(self._reduced_shape) // _COLUMN_COUNTS[0])
        emitter.emit_loop_nest(
            output.shape,
            lambda indices: emitter.write(target, indices, fold_block(indices)),
            cost,
            vector_width=block_size,
        )
        return target

    def _fold_in_order(self, block: list[Indices]) -> list[Value]:
        return self._fold(block, self._reduced_shape, lambda reduced: reduced, column=0)

    def _fold(
        self,
        block: list[Indices],
        shape: Sequence[int],
        map_indices: Callable[[Indices], Indices],
        column: Index,
    ) -> list[Value]:
        emitter, dtype = self._emitter, self._output.dtype

        def fold_axis(outer: Indices, totals: list[Value]) -> list[Value]:
            if len(outer) == len(shape):
                pairs = zip(block, totals, strict=True)
                return [self._accumulate(kept, map_indices(outer), total) for kept, total in pairs]
            count, *inner = shape[len(outer) :]
            cost = self._cost * len(block) * math.prod(inner)
            return emitter.emit_range(count, lambda i, t: fold_axis((*outer, i), t), totals, cost)

        identity = emitter.builder.make_constant(self._monoid.get_identity(dtype), dtype)
        width = emitter.get_width(self._output.is_varying, (*block[0], column))
        return fold_axis((), [emitter.builder.broadcast(identity, width)] * len(block))

    def _fold_contiguous(self, block: list[Indices]) -> list[Value]:
        segments = [self._fold_segment(block, s) for s in _split_axis(self._reduced_shape[-1])]
        by_element = zip(*segments, strict=True)
        return [functools.reduce(self._monoid.combine, totals) for totals in by_element]

    def _fold_segment(self, block: list[Indices], segment: _Segment) -> list[Value]:
        """Folds each column, and then the columns by halves."""
        emitter, column_count = self._emitter, segment.column_count
        fold_column = functools.partial(self._fold_column, block, segment)
        if stored := self._stored_columns.get(segment):
            columns = [[emitter.read(stored, (*i, c)) for i in block] for c in range(column_count)]
        elif self._is_long(segment, len(block)):
            columns = self._store_columns(fold_column, column_count, len(block))
        else:
            columns = list(map(fold_column, range(column_count)))
        return [self._fold_halves(totals) for totals in zip(*columns, strict=True)]

    def _is_long(self, segment: _Segment, block_size: int = 1) -> bool:
        """Whether its columns are too much code to fold without a loop over them."""
        row_count = math.prod(self._reduced_shape[:-1]) * segment.row_count
        cost = self._cost * block_size * row_count * segment.column_count
        return segment.column_count > 1 and cost > self._emitter.schedule.unroll_limit

    def _fold_column(self, block: list[Indices], segment: _Segment, column: Index) -> list[Value]:
        def map_indices(indices: Indices) -> Indices:
            row_start = add_indices(scale_index(indices[-1], segment.column_count), segment.start)
            return *indices[:-1], add_indices(row_start, column)

        return self._fold(
            block, (*self._reduced_shape[:-1], segment.row_count), map_indices, column
        )

    def _fold_all_columns(self, segment: _Segment) -> Array:
        """The column totals of every output element, in one loop for a GPU block to divide."""
        emitter, output = self._emitter, self._output
        shape = (*output.shape, segment.column_count)
        stored = emitter.allocate(Array(shape, output.dtype, output.is_varying))

        def store_column(indices: Indices) -> None:
            emitter.write(stored, indices, *self._fold_column([indices[:-1]], segment, indices[-1]))

        emitter.emit_loop_nest(shape, store_column, emitter.schedule.unroll_limit)
        return stored

    def _store_columns(
        self, fold_column: Callable[[Index], list[Value]], column_count: int, block_size: int
    ) -> list[list[Value]]:
        """Folds the columns in a loop, so their totals pass through memory."""
        emitter, output = self._emitter, self._output
        stored = emitter.allocate(
            Array((column_count, block_size), output.dtype, output.is_varying)
        )

        def store_column(column: Value, _: None) -> None:
            for offset, total in enumerate(fold_column(column)):
                emitter.write(stored, (column, offset), total)

        emitter.builder.emit_counted_loop(column_count, store_column)
        offsets = range(block_size)
        return [
            [emitter.read(stored, (c, offset)) for offset in offsets] for c in range(column_count)
        ]

    def _fold_halves(self, values: Sequence[Value]) -> Value:
        while half := len(values) // 2:
            values = list(map(self._monoid.combine, values[:half], values[half:], strict=True))
        return values[0]

    def _fold_vectors(self, vectors: list[Value]) -> Value:
        """Folds each vector by halves, into one element of the result. They share each step."""
        builder, size = self._emitter.builder, vectors[0].width
        joined = builder.emit_concatenation(vectors)
        while half := size // 2:
            low = [start + i for start in range(0, joined.width, size) for i in range(half)]
            halves = low, [index + half for index in low]
            joined = self._monoid.combine(*(builder.emit_shuffle(joined, h) for h in halves))
            size = half
        return joined
