"""An array that stores each repeated block once, so that sweeps of different learners add up.

It implements NumPy's dispatch protocols, so xarray wraps it as it does an ndarray.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from ubjax import memory

MAX_EXPANSION = 2  # An array becomes an ndarray if that is at most this many times larger.
_MAX_UNCHECKED_BYTES = 2**24  # Reading the free memory takes longer than a small copy.

_ELEMENTWISE = {np.clip, np.full_like, np.isclose, np.round, np.where, np.zeros_like}
# Repeating an element does not change these, so they can reduce each run once.
_IDEMPOTENT_REDUCTIONS = {np.all, np.any, np.max, np.min, np.nanmax, np.nanmin}
_REDUCTIONS = _IDEMPOTENT_REDUCTIONS | {
    getattr(np, prefix + name)
    for prefix in ("", "nan")
    for name in ("mean", "median", "std", "sum", "var")
}


class CompactArray(NDArrayOperatorsMixin):
    """The array whose element i is `runs[*i, sum(offset[i] for offset in offsets)]`.

    `runs` and the offsets broadcast along their axes of length 1, and a sum past the last run
    selects that run. In a result, `runs` varies along seeds and rounds, and each offset along the
    learners and one sweep.

    Indexing and transposing keep it compact, as do elementwise operations and reductions along
    the axes of `runs`. Any other operation expands it to an ndarray first.
    """

    def __init__(self, runs: np.ndarray, offsets: Sequence[np.ndarray]) -> None:
        self.runs = runs
        self.offsets = tuple(offsets)

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return _broadcast_shapes(self.runs.shape[:-1], *(offset.shape for offset in self.offsets))

    @property
    def dtype(self) -> np.dtype:
        return self.runs.dtype

    @property
    def ndim(self) -> int:
        return self.runs.ndim - 1

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.runs, *self.offsets))

    @property
    def real(self) -> CompactArray:  # xarray requires this and `imag` of an array.
        return _CompactView(self.runs.real, self.offsets)

    @property
    def imag(self) -> CompactArray:
        return CompactArray(self.runs.imag, self.offsets)

    @property
    def _index_axes(self) -> set[int]:
        """The axes along which the offsets vary."""
        return set().union(*(_find_varying_axes(offset.shape) for offset in self.offsets))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"CompactArray(shape={self.shape}, dtype={self.dtype}, runs={self.runs.shape[-1]})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if (byte_count := self.size * self.dtype.itemsize) > _MAX_UNCHECKED_BYTES:
            memory.require_free_bytes(
                f"expanding the sweeps of all learners to the shape {self.shape}",
                byte_count,
                "first select a learner with .sel, and one value of each sweep that it lacks",
            )
        expanded = np.asarray(self._expand(), dtype)
        expanded.flags.writeable = bool(copy)  # A write to `.values` would otherwise be lost.
        return expanded

    def _expand(self) -> np.ndarray:
        index = np.minimum(functools.reduce(np.add, self.offsets), self.runs.shape[-1] - 1)
        axes = sorted(self._index_axes)
        if any(self.runs.shape[axis] != 1 for axis in axes):  # after pointwise indexing
            return np.take_along_axis(self.runs, index[..., None], -1)[..., 0]
        blocks = np.moveaxis(self.runs, -1, 0).squeeze(tuple(axis + 1 for axis in axes))
        return np.moveaxis(blocks.take(index.squeeze(), 0), range(len(axes)), axes)

    def simplify(self) -> Any:
        """Return an ndarray if that takes little more memory, and otherwise this array."""
        byte_count = self.size * self.dtype.itemsize
        is_small = self.size <= MAX_EXPANSION * self.runs.size and (
            byte_count <= _MAX_UNCHECKED_BYTES or byte_count <= memory.get_free_bytes()
        )
        if is_small or self._index_axes & _find_varying_axes(self.runs.shape[:-1]):
            return np.array(self)
        return self

    def list_used_runs(self) -> np.ndarray:
        """Return the increasing indices of the runs that some element reads."""
        # Along any other axis only one offset varies, so its values combine with all the others'.
        shared_shape = [
            size if sum(offset.shape[axis] > 1 for offset in self.offsets) > 1 else 1
            for axis, size in enumerate(self.shape)
        ]
        used = []
        for position in np.ndindex(*shared_shape):
            key = [
                slice(None) if size == 1 else index
                for index, size in zip(position, shared_shape, strict=True)
            ]
            sums = np.zeros(1, int)
            for offset in self.offsets:
                values = np.unique(offset[self._adapt_key(key, offset)])
                pair_sums = np.add.outer(sums, values)
                sums = np.unique(np.minimum(pair_sums, self.runs.shape[-1] - 1))
            used.append(sums)
        return np.unique(np.concatenate(used))

    def __getitem__(self, key: Any) -> Any:
        items = list(key) if isinstance(key, tuple) else [key]
        if any(np.asarray(item).dtype == bool for item in items):
            return np.asarray(self)[key]
        start = next((i for i, item in enumerate(items) if item is Ellipsis), len(items))
        del items[start : start + 1]
        items[start:start] = [slice(None)] * (self.ndim - sum(item is not None for item in items))
        runs, *offsets = (
            array[*self._adapt_key(items, array), ...] for array in (self.runs, *self.offsets)
        )
        if any(map(np.ndim, items)):  # NumPy copies too.
            return CompactArray(runs, offsets).simplify()
        return _CompactView(runs, offsets).simplify()

    def _adapt_key(self, items: list[Any], array: np.ndarray) -> tuple[Any, ...]:
        """Return the key for `runs` or an offset, which keeps its broadcast axes at length 1."""
        sizes = zip(array.shape, self.shape, strict=False)
        is_broadcast = (size != full_size for size, full_size in sizes)
        return tuple(
            item
            if item is None or not next(is_broadcast)
            else (slice(None) if isinstance(item, slice) else np.zeros((1,) * np.ndim(item), int))
            for item in items
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        expanded = np.array(self)
        expanded[key] = value
        self.runs = expanded[..., None]
        self.offsets = (np.zeros((1,) * expanded.ndim, int),)

    def transpose(self, axes: Sequence[int] | None = None) -> CompactArray:
        order = range(self.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, self.ndim)
        offsets = [offset.transpose(order) for offset in self.offsets]
        return _CompactView(self.runs.transpose(*order, self.ndim), offsets)

    def astype(self, dtype: Any, **options: Any) -> CompactArray:
        return CompactArray(self.runs.astype(dtype, **options), self.offsets)

    def __getattr__(self, name: str) -> Any:
        """Provide the other public attributes of an ndarray, such as `item` and `ravel`."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"CompactArray has no attribute {name!r}")
        if (function := getattr(np, name, None)) in _REDUCTIONS | _ELEMENTWISE:
            return functools.partial(function, self)
        return getattr(np.asarray(self), name)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(output is self for output in options.get("out", ())):
            del options["out"]  # `x += y` then binds x to the new array.
        function = getattr(ufunc, method)
        if method == "__call__" and ufunc.nout == 1 and not ufunc.signature:
            return self._map_elements(function, inputs, options)
        return _call_expanded(function, inputs, options)

    def __array_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        first, *others = arguments or [()]
        if function is np.result_type:
            return function(*(getattr(argument, "dtype", argument) for argument in arguments))
        if function in _ELEMENTWISE and (others or function is not np.where):  # `where(x)` indexes.
            return self._map_elements(function, arguments, options)
        if function in _REDUCTIONS and first is self and not others:
            return self._reduce(function, **options)
        if function in (np.transpose, np.moveaxis, np.shape, np.ndim):
            return function.__wrapped__(*arguments, **options)  # These only call the methods.
        if function is np.concatenate and all(map(self._has_same_offsets, first)):
            axis = options.get("axis", others[0] if others else 0)
            if axis is not None and axis % self.ndim not in self._index_axes:
                runs = np.concatenate([array.runs for array in first], axis % self.ndim)
                return CompactArray(runs, self.offsets)
        return _call_expanded(function, arguments, options)

    def _has_same_offsets(self, other: Any) -> bool:
        return (
            isinstance(other, CompactArray)
            and (other.runs.shape[-1], len(other.offsets))
            == (self.runs.shape[-1], len(self.offsets))
            and all(map(np.array_equal, other.offsets, self.offsets, strict=True))
        )

    def _map_elements(
        self, function: Callable[..., Any], inputs: Sequence[Any], options: dict[str, Any]
    ) -> Any:
        def is_compatible(value: Any) -> bool:
            if isinstance(value, CompactArray):
                return self._has_same_offsets(value)
            shape = (1,) * (self.ndim - np.ndim(value)) + np.shape(value)
            return len(shape) == self.ndim and not _find_varying_axes(shape) & self._index_axes

        def add_run_axis(value: Any) -> Any:
            if isinstance(value, CompactArray):
                return value.runs
            return np.asarray(value)[..., None] if np.ndim(value) else value

        has_array_option = any(np.ndim(options[name]) for name in options.keys() - {"dtype"})
        if has_array_option or not all(map(is_compatible, inputs)):
            return _call_expanded(function, inputs, options)
        return CompactArray(function(*map(add_run_axis, inputs), **options), self.offsets)

    def _reduce(self, function: Callable[..., Any], axis: Any = None, **options: Any) -> Any:
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        if options.keys() <= {"dtype", "ddof", "keepdims"} and not options.get("keepdims"):
            if self._index_axes.isdisjoint(axes):
                offsets = [offset.squeeze(axes) for offset in self.offsets]
                return CompactArray(function(self.runs, axis=axes, **options), offsets)
            if self._index_axes.issubset(axes) and function in _IDEMPOTENT_REDUCTIONS:
                return function(self.runs[..., self.list_used_runs()], axis=(*axes, self.ndim))
        return function(np.asarray(self), axis=axis, **options)


class _CompactView(CompactArray):
    """Where NumPy would return a view. It is read-only, as a write could not reach the original."""

    def __setitem__(self, key: Any, value: Any) -> None:
        raise ValueError(
            "cannot write to a selection of a result that stores each run once: assign in one "
            "step, as in result.regret.loc[{...}] = value, or .copy() the selection first"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return CompactArray, (self.runs, self.offsets)  # A copy is writeable.

    def simplify(self) -> Any:
        array = super().simplify()
        # This is a read-only view, for which xarray's error suggests `.copy()`.
        return array if array is self else np.broadcast_to(array, array.shape)


def _broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """NumPy's function rejects a shape of over 2**63 elements, which 21 sweeps of 8 values have."""
    return tuple(max(sizes) if all(sizes) else 0 for sizes in zip(*shapes, strict=True))


def _find_varying_axes(shape: Sequence[int]) -> set[int]:
    return {axis for axis, size in enumerate(shape) if size != 1}


def _call_expanded(
    function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
) -> Any:
    def expand(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(expand, value))
        return np.asarray(value) if isinstance(value, CompactArray) else value

    return function(*map(expand, arguments), **{name: expand(v) for name, v in options.items()})
