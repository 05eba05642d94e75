"""Sweeps: several values for one constructor argument."""

import functools
import inspect
import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import jax
import numpy as np

from ubjax.numerics.pytrees import is_key

MAX_SETTINGS = 100_000


class Sweep:
    """Values to try for one argument. Each sweep is one more dimension of the result.

    A Sweep object that is passed as several arguments takes the same value in all of them.

    Args:
        values: a sequence, or a dict from labels to values. Numbers and strings are their own
            labels, and other values are labelled by index.
        name: the dimension's name; by default the argument's, or "variant" for whole learners.

    Example:
        >>> ub.UCB1(exploration=ub.Sweep([0.5, 2.0]))
        UCB1(exploration=Sweep([0.5, 2.0]))
    """

    def __init__(self, values: Any, name: str | None = None) -> None:
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"Sweep: values must be a list or a dict, got {values!r}")
        self.values = _list_values(values.values() if isinstance(values, Mapping) else values)
        self.labels = _make_labels(values if isinstance(values, Mapping) else self.values)
        self.name = name
        if not self.labels or len(set(self.labels)) < len(self.labels):
            raise ValueError(
                f"Sweep needs one or more values that all differ, got {list(self.labels)}"
            )
        if contains_sweep(self.values):
            raise ValueError(
                "Sweep: values cannot contain a Sweep; pass each as a separate learner"
            )
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"Sweep: name must consist of letters, digits and _, got {name!r}")

    def __repr__(self) -> str:
        return f"Sweep({list(self.labels)})"


class SweepTemplate:
    """A deferred constructor call, which is the result of passing a Sweep to a `Module`.

    Attributes:
        factory: the class or function to call.
        arguments: its positional arguments.
        fields: its keyword arguments.
        first: the result of the call with each sweep at its first value.
    """

    def __init__(self, factory: Callable[..., Any], /, *arguments: Any, **fields: Any) -> None:
        self.factory = factory
        self.arguments = arguments
        self.fields = fields
        self.first = substitute_values(self, {})  # This validates the arguments that are not swept.

    @functools.cached_property
    def named_arguments(self) -> dict[str, Any]:
        """The arguments by name."""
        parameter_names = inspect.signature(self.factory).parameters
        return dict(zip(parameter_names, self.arguments, strict=False)) | self.fields

    @property
    def _factory_name(self) -> str:
        # `copy` and `pickle` probe an instance that has no attributes yet.
        return getattr(vars(self).get("factory"), "__name__", "object")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"Cannot read `{name}`: this {self._factory_name} was constructed with a Sweep. "
            "Pass it to simulate(), or construct it with one value."
        )

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.named_arguments.items())
        return f"{self._factory_name}({arguments})"


def contains_sweep(value: Any) -> bool:
    """Whether `value` is a Sweep or a SweepTemplate, or has one in nested lists or tuples."""
    if not isinstance(value, list | tuple):
        return isinstance(value, Sweep | SweepTemplate)
    item_types = set(map(type, value))  # This avoids a call per item of a long list of numbers.
    if not any(issubclass(cls, list | tuple | Sweep | SweepTemplate) for cls in item_types):
        return False
    return any(map(contains_sweep, value))


def find_sweeps(value: Any, name: str) -> Iterator[tuple[str, Sweep]]:
    """Yields each sweep in `value` with its dimension's name, once per occurrence."""
    if isinstance(value, Sweep):
        yield value.name or name, value
    elif isinstance(value, SweepTemplate):
        for key, item in value.named_arguments.items():
            yield from find_sweeps(item, key)
    elif contains_sweep(value):
        for index, item in enumerate(value):
            yield from find_sweeps(item, f"{name}_{index}")


def substitute_values(value: Any, indices: Mapping[Sweep, int]) -> Any:
    """Builds `value` with each sweep replaced by its value at `indices[sweep]`, or else at 0."""
    if isinstance(value, Sweep):
        return value.values[indices.get(value, 0)]
    if isinstance(value, SweepTemplate):
        fields = {key: substitute_values(item, indices) for key, item in value.fields.items()}
        return value.factory(*substitute_values(value.arguments, indices), **fields)
    return [substitute_values(item, indices) for item in value] if contains_sweep(value) else value


def _list_values(values: Any) -> tuple[Any, ...]:
    """Reads no more than one value past the limit, as an iterator may be endless."""
    if isinstance(values, jax.Array) and values.ndim == 1 and not is_key(values):
        values = np.asarray(values)  # JAX would dispatch an operation for each element.
    listed = tuple(itertools.islice(values, MAX_SETTINGS + 1))
    if len(listed) > MAX_SETTINGS:
        raise ValueError(
            f"the number of settings to run must be at most {MAX_SETTINGS:,}, but one Sweep has "
            f"{f'{len(values):,}' if isinstance(values, Sized) else 'more'} values"
        )
    return tuple(map(_unwrap_scalar, listed))


def _make_labels(values: Iterable[Any]) -> tuple[Any, ...]:
    """All numbers or all strings: the values themselves if they are scalars, else their indices."""
    labels = tuple(map(_unwrap_scalar, values))
    if not all(isinstance(label, numbers.Real | str | None) for label in labels):
        return tuple(range(len(labels)))
    if all(isinstance(label, numbers.Real) and not isinstance(label, bool) for label in labels):
        return labels
    return tuple(map(str, labels))


def _unwrap_scalar(value: Any) -> Any:
    return value.item() if hasattr(value, "item") and np.ndim(value) == 0 else value
