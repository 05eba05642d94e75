"""When a lazy array gets a buffer, and when a buffer may be overwritten."""

from collections.abc import Iterable, Sequence
from typing import Any

from ubjax.compiler.arrays import (
    Array,
    Indices,
    find_buffers,
    find_reindexed_buffers,
    get_total_cost,
    walk_operands,
)
from ubjax.compiler.emitter import Emitter
from ubjax.compiler.graph import Variable
from ubjax.compiler.values import Value

# Up to this many instructions, computing an element again is cheaper than storing it.
_RECOMPUTE_COST = 1


def copy_array(emitter: Emitter, source: Array, like: Variable | Array) -> Array:
    target = emitter.allocate(like)
    _store_together(emitter, [(target, source)], None)
    return target


def materialize(emitter: Emitter, arrays: Iterable[Array]) -> None:
    """Gives each lazy array a buffer. Those of one shape share a loop and what they compute."""
    lazy = [array for array in dict.fromkeys(arrays) if array.compute]
    free = _find_expiring_buffers(emitter, lazy)
    pairs = []
    for array in lazy:
        # x = x + y overwrites x, so that a loop's state is not copied back at its end.
        like = array.shape, array.dtype, array.is_varying
        own = (a for a in walk_operands([array]) if (a.shape, a.dtype, a.is_varying) == like)
        reused = next((a for a in own if a.buffer in free), None)
        free.discard(reused and reused.buffer)
        pairs.append((reused or emitter.allocate(array), array))
    _store_together(emitter, pairs, None)
    for target, array in pairs:
        array.set_buffer(target.buffer)


def _find_expiring_buffers(emitter: Emitter, arrays: Sequence[Array]) -> set[Any]:
    """The buffers that may be overwritten while these lazy arrays are materialised."""
    scope = emitter.scopes[-1]
    if emitter.mask is not None or len({array.shape for array in arrays}) != 1:
        return set()
    others = walk_operands([*scope.arrays.values(), *scope.inputs], boundary=arrays)
    needed = {array.buffer for array in others}.union(
        scope.temporaries, *map(find_reindexed_buffers, arrays)
    )
    return {buffer for buffer in find_buffers(arrays) if buffer.owner is scope} - needed


def materialize_costly(emitter: Emitter, arrays: Iterable[Array]) -> None:
    """For arrays whose elements are about to be read many times."""
    materialize(emitter, (array for array in arrays if get_total_cost([array]) > 0))


def materialize_shared(emitter: Emitter, inputs: Sequence[Array]) -> None:
    """Materialises the arrays that would otherwise compute part of `inputs` a second time."""
    inputs = list(dict.fromkeys(inputs))
    for array in inputs:
        costly = {operand for operand in walk_operands([array]) if operand.cost}
        if not costly:
            continue
        others = [*emitter.scopes[-1].arrays.values(), *(a for a in inputs if a is not array)]
        sharing = [
            other
            for other in others
            if other.compute
            if sum(a.cost for a in walk_operands([other]) if a in costly) > _RECOMPUTE_COST
        ]
        if sharing:
            # If it only reads them as a whole, the input itself can stay lazy.
            above = costly.intersection(walk_operands([array], boundary=sharing))
            is_covered = above.isdisjoint(walk_operands(sharing))
            materialize(emitter, sharing if is_covered else [*sharing, array])


def make_writable(emitter: Emitter, array: Array, like: Variable, others: Sequence[Array]) -> Array:
    """The array in a buffer that may be overwritten: its own, unless that is still needed.

    `others` are the arrays that the current node goes on to read.
    """
    scope, buffer = emitter.scopes[-1], array.buffer
    has_layout = array.is_varying == like.is_varying or not emitter.has_lanes
    if not (buffer and buffer.owner is scope and has_layout):
        return copy_array(emitter, array, like)
    live = [*scope.arrays.values(), *others]
    readers = [other for other in live if buffer in find_buffers([other])]
    if any(reader.buffer or reader.size > array.size for reader in readers):
        return copy_array(emitter, array, like)
    materialize(emitter, readers)
    return Array(like.shape, like.dtype, like.is_varying, buffer=buffer)


def assign(emitter: Emitter, targets: Sequence[Array], sources: Sequence[Array]) -> None:
    """Overwrites buffers, all at once: a source may read any of the targets."""
    pairs = [(t, s) for t, s in zip(targets, sources, strict=True) if t.buffer is not s.buffer]
    shapes = {target.buffer: target.shape for target, _ in pairs}

    def is_hazard(source: Array) -> bool:
        operands = walk_operands([source])
        is_reshaped = any(shapes.get(a.buffer, source.shape) != source.shape for a in operands)
        return is_reshaped or not shapes.keys().isdisjoint(find_reindexed_buffers(source))

    pairs = [(t, copy_array(emitter, s, s) if is_hazard(s) else s) for t, s in pairs]
    _store_together(emitter, pairs, emitter.mask)


def _store_together(
    emitter: Emitter, pairs: Sequence[tuple[Array, Array]], mask: Value | None
) -> None:
    """One loop for each shape, which reads all sources at an index before it writes there."""
    groups: dict[tuple[int, ...], list[tuple[Array, Array]]] = {}
    for pair in pairs:
        groups.setdefault(pair[0].shape, []).append(pair)
    for shape, group in groups.items():

        def store(indices: Indices, group: Any = group) -> None:
            values = [emitter.read(source, indices) for _, source in group]
            for (target, _), value in zip(group, values, strict=True):
                if mask is None or not target.is_varying:
                    emitter.write(target, indices, value)
                else:
                    emitter.update(target, indices, lambda _, new=value: new, mask)  # type: ignore[misc]

        cost = len(group) + get_total_cost(source for _, source in group)
        emitter.emit_loop_nest(shape, store, cost)
