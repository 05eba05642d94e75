"""The code-generation API for rules: element reads and writes, loops, and new arrays."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ubjax.compiler.arrays import (
    Array,
    Indices,
    find_buffers,
)
from ubjax.compiler.buffers import Allocator, Buffer, get_storage_dtype
from ubjax.compiler.builder import Builder
from ubjax.compiler.graph import Variable
from ubjax.compiler.schedule import Schedule
from ubjax.compiler.values import Index, Ramp, Value, add_indices, get_width, scale_index, where


@dataclasses.dataclass(eq=False)
class Scope:
    """What is live while one block is lowered.

    Attributes:
        arrays: those that later nodes read.
        inputs: those that the current node reads.
        temporaries: the buffers that the current node has allocated.
    """

    arrays: dict[Variable, Array] = dataclasses.field(default_factory=dict)
    inputs: list[Array] = dataclasses.field(default_factory=list)
    temporaries: list[Buffer | None] = dataclasses.field(default_factory=list)


class Emitter:
    """The state of code generation for one function.

    Attributes:
        lane: the lanes that the current code is for: all of them as a `Ramp`, or one.
        mask: in a divergent loop, the lanes that are still iterating.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.builder = Builder()
        self.allocator = Allocator(self.builder, schedule, self._find_live_buffers)
        self.scopes = [Scope()]
        self.lane: Index = Ramp(self.builder, 0, schedule.lane_count) if self.has_lanes else 0
        self.mask: Value | None = None
        self._is_in_divided_loop = False

    @property
    def has_lanes(self) -> bool:
        return self.schedule.lane_count > 1

    @property
    def can_divide_loop(self) -> bool:
        """Whether all threads of a GPU block execute the current code with the same values."""
        return self.schedule.is_cooperative and not self._is_in_divided_loop

    # Elements

    def read(self, array: Array, indices: Indices = ()) -> Value:
        if array.value is not None:
            return self.select_lane(array.value)
        key = array, *map(_get_key, (self.lane, *indices))
        if (value := self.builder.memo.get(key)) is None:
            value = array.compute(indices) if array.compute else self._load(array, indices)
            self.builder.memo[key] = value
        return value

    def write(self, array: Array, indices: Indices, value: Value) -> None:
        """Stores an element. Earlier reads of this `Array` stay remembered: see `snapshot`."""
        assert array.buffer
        if self.can_divide_loop and not array.buffer.is_on_stack:
            self.builder.emit_barrier()  # Another thread may not have read the old value yet.
        # LLVM would turn a store of a select into a masked store, which is slow on AMD processors.
        is_volatile = self.has_lanes and array.size > 1
        array.buffer.store(self._emit_offset(array, indices), value, is_volatile=is_volatile)

    def update(
        self, array: Array, indices: Indices, change: Callable[[Value], Value], mask: Value | None
    ) -> None:
        """Replaces an element of a buffer by `change(element)`, in the lanes of `mask`."""
        assert array.buffer
        for candidate, enabled in self._list_candidates(array, indices, mask):
            old = array.buffer.load(self._emit_offset(array, candidate))
            new = change(old)
            self.write(array, candidate, new if enabled is None else where(enabled, new, old))

    def select_lane(self, value: Value) -> Value:
        """In a loop over lanes, the current lane's element of a vector."""
        if value.width == 1 or isinstance(self.lane, Ramp):
            return value
        return self.builder.emit_shuffle(value, [self.lane])

    def _load(self, array: Array, indices: Indices) -> Value:
        assert array.buffer
        (first, first_match), *others = self._list_candidates(array, indices)
        if first_match is None:
            return array.buffer.load(self._emit_offset(array, indices))
        value = self.read(array, first)
        for candidate, is_match in others:
            value = where(is_match, self.read(array, candidate), value)
        return value

    def _list_candidates(
        self, array: Array, indices: Indices, mask: Value | None = None
    ) -> list[tuple[Indices, Any]]:
        """Each element that dynamic indices may denote, with its condition, if there are few.

        Selecting among those is faster than one memory access for each lane.
        """
        axes = [
            axis
            for axis, index in enumerate(indices)
            if isinstance(index, Value) and index.is_dynamic_index
            if (index.width > 1 or not self.has_lanes)
        ]
        sizes = [array.shape[axis] for axis in axes]
        if not axes or not self.can_select(array, math.prod(sizes)):
            return [(indices, mask)]
        if mask is not None:  # A masked lane matches no candidate.
            indices = tuple(
                where(mask, index, -1) if axis == axes[0] else index
                for axis, index in enumerate(indices)
            )
        candidates = []
        for choice in itertools.product(*map(range, sizes)):
            chosen = dict(zip(axes, choice, strict=True))
            matches: list[Any] = [indices[axis] == chosen[axis] for axis in axes]
            candidate = tuple(chosen.get(axis, index) for axis, index in enumerate(indices))
            candidates.append((candidate, combine_masks(*matches)))
        return candidates

    def can_select(self, array: Array, candidate_count: int) -> bool:
        is_seed_major = any(buffer.lane_stride > 1 for buffer in find_buffers([array]))
        limit = self.schedule.select_limit
        return candidate_count <= limit and array.size <= 4 * limit and not is_seed_major

    def _emit_offset(self, array: Array, indices: Indices) -> Index:
        assert array.buffer
        stride = array.buffer.element_stride
        terms = [scale_index(self.lane, array.buffer.lane_stride)]
        for index, size in zip(reversed(indices), reversed(array.shape), strict=False):
            terms.append(scale_index(index, stride if size > 1 else 0))
            stride *= size
        # Constants come last, so that neighbouring elements share one base address.
        offset: Index = 0
        for term in sorted(terms, key=lambda term: isinstance(term, int | Ramp)):
            offset = add_indices(offset, term)
        return offset

    # Loops

    def emit_range(
        self, count: int, body: Callable[..., Any], initial: Any = None, cost: int = 1
    ) -> Any:
        """`accumulator = body(index, accumulator)` in order; unrolled if that is little code."""
        if count > 1 and count * cost > self.schedule.unroll_limit:
            return self.builder.emit_counted_loop(count, body, initial)
        for index in range(count):
            initial = body(index, initial)
        return initial

    def emit_loop_nest(
        self,
        shape: Sequence[int],
        body: Callable[[Indices], Any],
        cost: int = 1,
        *,
        vector_width: int | None = None,
        is_ordered: bool = False,
    ) -> None:
        """Calls `body` for each index. Without lanes, the last axis that is not 1 is vectorised.

        Args:
            vector_width: by default the schedule's.
            is_ordered: whether an iteration may depend on an earlier one.
        """
        if self.can_divide_loop and not is_ordered and math.prod(shape) > self.schedule.stack_limit:
            self._emit_divided_loop(shape, body)
            return
        width = 1 if is_ordered else vector_width or self.schedule.vector_width
        vector_axis = max((axis for axis, size in enumerate(shape) if size > 1), default=None)
        counts = [-(-n // width) if axis == vector_axis else n for axis, n in enumerate(shape)]

        def emit_axis(indices: Indices) -> None:
            axis = len(indices)
            if axis == len(shape):
                body(indices)
                return
            step = width if axis == vector_axis else 1
            chunk_count, remainder = divmod(shape[axis], step)

            def emit_chunk(chunk: Index, size: int) -> None:
                start = scale_index(chunk, step)
                emit_axis((*indices, Ramp(self.builder, start, size) if size > 1 else start))

            inner_cost = cost * math.prod(counts[axis + 1 :])
            self.emit_range(chunk_count, lambda chunk, _: emit_chunk(chunk, step), cost=inner_cost)
            if remainder:
                emit_chunk(chunk_count, remainder)

        if math.prod(shape):
            emit_axis(())

    def _emit_divided_loop(self, shape: Sequence[int], body: Callable[[Indices], Any]) -> None:
        """Adjacent threads of a GPU block take adjacent elements, so their accesses coalesce."""
        builder, count = self.builder, math.prod(shape)

        def emit_element(offset: Value, _: None) -> None:
            indices: list[Index] = []
            for size in reversed(shape):
                indices.append(builder.emit_binary("urem", offset, size) if size > 1 else 0)
                offset = builder.emit_binary("udiv", offset, size)
            body(tuple(reversed(indices)))

        thread_index, thread_count = map(builder.read_register, ("tid.x", "ntid.x"))
        builder.emit_barrier()
        self._is_in_divided_loop = True
        with builder.emit_if(thread_index < count):
            builder.emit_counted_loop(count, emit_element, start=thread_index, step=thread_count)
        self._is_in_divided_loop = False
        builder.emit_barrier()

    def emit_lane_loop(self, body: Callable[[], Any]) -> None:
        """Emits `body` as scalar code that runs once for each lane."""
        if isinstance(self.lane, Ramp):
            self.builder.emit_counted_loop(
                self.lane.width, lambda lane, _: self.emit_for_lane(lane, body)
            )
        else:
            body()

    def emit_for_lane[Result](self, lane: Index, body: Callable[[], Result]) -> Result:
        all_lanes, self.lane = self.lane, lane
        result = body()
        self.lane = all_lanes
        return result

    @contextlib.contextmanager
    def enter_scope(self, mask: Value | None) -> Iterator[Scope]:
        outer_mask = self.mask
        self.mask = mask
        self.scopes.append(Scope())
        yield self.scopes[-1]
        self.scopes.pop()
        self.mask = outer_mask

    # Arrays

    def make_lazy(
        self,
        like: Variable | Array,
        compute: Callable[[Indices], Value],
        operands: Sequence[Array],
        cost: int = 0,
        *,
        is_elementwise: bool = False,
    ) -> Array:
        """An array with the shape and type of `like`. A single element is computed at once."""
        array = Array(like.shape, like.dtype, like.is_varying)
        if array.size == 1:
            array.value = compute((0,) * len(like.shape))
            return array
        depth = 1 + max((operand.depth for operand in operands), default=0)
        return dataclasses.replace(
            array,
            compute=compute,
            operands=operands,
            cost=cost,
            is_elementwise=is_elementwise,
            depth=depth,
        )

    def allocate(self, like: Variable | Array) -> Array:
        lane_count = self.schedule.lane_count if like.is_varying else 1
        buffer = self.allocator.allocate(like.size, like.dtype, lane_count)
        buffer.owner = self.scopes[-1]
        self.scopes[-1].temporaries.append(buffer)
        return Array(like.shape, like.dtype, like.is_varying, buffer=buffer)

    def wrap_pointer(self, pointer: str, like: Variable | Array) -> Array:
        """An array in memory as NumPy stores it. With lanes, each seed's follows the last one's."""
        lane_stride = like.size if like.is_varying and self.has_lanes else 0
        storage_dtype = get_storage_dtype(like.dtype)
        buffer = Buffer(self.builder, pointer, like.dtype, storage_dtype, 1, lane_stride)
        return Array(like.shape, like.dtype, like.is_varying, buffer=buffer)

    def snapshot(self, array: Array) -> Array:
        """The current contents of a buffer, without the cache of earlier reads."""
        clone = dataclasses.replace(array)
        return (
            self.make_lazy(clone, lambda i: self.read(clone, i), ()) if array.size == 1 else clone
        )

    def get_width(self, is_varying: bool, indices: Indices) -> int:
        """The vector width of the element at `indices` of a varying or uniform array."""
        return max(map(get_width, (self.lane if is_varying else 0, *indices)))

    def _find_live_buffers(self) -> Iterator[Buffer]:
        for scope in self.scopes:
            yield from find_buffers([*scope.arrays.values(), *scope.inputs])
            yield from filter(None, scope.temporaries)


def combine_masks(*masks: Value | None) -> Value | None:
    """The conjunction, in which None is true."""
    combined = None
    for mask in masks:
        if mask is not None:
            combined = mask if combined is None else combined & mask
    return combined


def _get_key(index: Index) -> Any:
    if isinstance(index, Ramp):
        return _get_key(index.base), index.width
    return index if isinstance(index, int) else index.text
