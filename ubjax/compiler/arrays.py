"""An array during lowering: a buffer, or a function that emits one element."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ubjax.compiler.buffers import Buffer
from ubjax.compiler.values import Index, Value

type Indices = tuple[Index, ...]


@dataclasses.dataclass(eq=False)
class Array:
    """Exactly one of `value`, `buffer` and `compute` is set, unless the array is empty.

    An array with `compute` is lazy: its elements are emitted inside the loop of whatever reads it,
    which fuses operations. Its contents never change, so before a buffer is overwritten, the lazy
    arrays that read it are materialised.

    Attributes:
        value: the element of an array of size 1.
        operands: the arrays that `compute` reads.
        cost: the instructions that `compute` adds to those of its operands, roughly; 0 for a view.
        is_elementwise: whether `compute` reads its operands only at its own index.
        depth: the longest chain of lazy arrays that ends in it, or more.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    is_varying: bool
    value: Value | None = None
    buffer: Buffer | None = None
    compute: Callable[[Indices], Value] | None = None
    operands: Sequence[Array] = ()
    cost: int = 0
    is_elementwise: bool = False
    depth: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def set_buffer(self, buffer: Buffer | None) -> None:
        self.buffer = buffer
        self.compute = None
        self.operands = ()
        self.cost = self.depth = 0


def walk_operands(arrays: Iterable[Array], boundary: Iterable[Array] = ()) -> Iterator[Array]:
    """The arrays and what they are computed from, each once, stopping before `boundary`."""
    pending = list(arrays)[::-1]
    visited = set(boundary)
    while pending:
        if (array := pending.pop()) not in visited:
            visited.add(array)
            pending.extend(reversed(array.operands))
            yield array


def find_buffers(arrays: Iterable[Array]) -> set[Buffer]:
    return {array.buffer for array in walk_operands(arrays) if array.buffer}


def get_total_cost(arrays: Iterable[Array]) -> int:
    return sum(array.cost for array in walk_operands(arrays))


def find_reindexed_buffers(array: Array) -> set[Buffer]:
    """The buffers that element i of the array reads at any index but i."""
    views = (a for a in walk_operands([array]) if a.compute and not a.is_elementwise)
    return find_buffers(views)
