"""A stored layout's entries, and rows of packed leaves as NumPy arrays."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ubjax.numerics.packing import widen_dtype

type LeafType = tuple[np.dtype, tuple[int, ...]]

_KEY_SHAPE = (2,)  # of a Threefry key's uint32 data


class Leaf(NamedTuple):
    """A layout's entry and its array, which may have more leading axes than `shape`."""

    path: str
    dtype: str
    shape: list[int]
    values: np.ndarray

    def format_entry(self) -> str:
        return f"{self.path}: {self.dtype}{self.shape}"


def parse_layout_entry(entry: str) -> tuple[str, str, list[int]]:
    """An array's path in its pytree, its type and its shape."""
    ((path, dtype, sizes),) = re.findall(r"(?s)^(.*): (\S+)\[([\d, ]*)\]$", entry)
    return path, dtype, [int(size) for size in sizes.split(",") if size]


def parse_layout(layout: Sequence[str]) -> dict[str, LeafType]:
    """The type of the stored array at each path."""
    return {
        path: (np.dtype(np.uint32), (*shape, *_KEY_SHAPE))
        if dtype.startswith("key")
        else (np.dtype(dtype), tuple(shape))
        for path, dtype, shape in map(parse_layout_entry, layout)
    }


def unpack_leaves(rows: np.ndarray, types: dict[str, LeafType]) -> dict[str, np.ndarray]:
    """`packing.unpack` for each of `rows`, [n, width]."""
    arrays = {}
    start = 0
    for path, (dtype, shape) in types.items():
        word_dtype = widen_dtype(dtype)
        end = start + math.prod(shape) * word_dtype.itemsize // 4
        words = rows[:, start:end]
        values = np.ascontiguousarray(words).view(word_dtype)
        arrays[path] = values.reshape(len(rows), *shape).astype(dtype, copy=False)
        start = end
    return arrays


def pack_leaves(tree: Any, batch_shape: tuple[int, ...]) -> np.ndarray:
    """`packing.pack` for each index of the leading axis, whose size is `batch_shape`."""
    columns = [
        np.ascontiguousarray(leaf, widen_dtype(leaf.dtype))
        .reshape(*batch_shape, math.prod(leaf.shape[1:]))
        .view(np.uint32)
        for leaf in jax.tree.leaves(tree)
    ]
    return np.concatenate(columns, 1)
