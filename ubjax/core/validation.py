"""Validators for arguments, to pass as the `check` of `ubjax.parameter` or `ubjax.static`.

A validator is called as `check(name, value)`. It returns the value in canonical form, or raises a
TypeError or ValueError whose message starts with `name`. Some functions here are validators, and
the others create one.
"""

import math
import numbers
from typing import Any, cast

import jax
import numpy as np

from ubjax.core.module import Check

__all__ = [
    "array",
    "function",
    "instance",
    "instances",
    "integer",
    "integers",
    "non_negative",
    "one_of",
    "optional",
    "positive",
    "probability",
    "real",
    "require_within",
    "rows",
    "sequence",
]

FLOAT32_MAX = float(np.finfo(np.float32).max)


def real(
    low: float = -math.inf, high: float = math.inf, *, above: bool = False, below: bool = False
) -> Check:
    """Creates a validator for a number in an interval, which must be finite in float32.

    Args:
        low: the lower bound.
        high: the upper bound.
        above: whether to exclude `low`, and the numbers that equal it in float32.
        below: the same for `high`.

    Returns:
        A validator that returns a Python float.

    Example:
        >>> ub.validation.real(0, 1, below=True)("discount", 1)
        Traceback (most recent call last):
        ValueError: discount must be finite and at least 0 and below 1, got 1
    """

    def check(name: str, value: Any) -> float:
        if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf":
            raise TypeError(f"{name} must be a number, got {value!r}")
        number = float(value)
        if (
            not (low <= number <= high and abs(number) <= FLOAT32_MAX)
            or (above and _are_equal_in_float32(number, low))
            or (below and _are_equal_in_float32(number, high))
        ):
            conditions = ["finite"]
            if low > -math.inf:
                conditions.append(f"above {low:g}" if above else f"at least {low:g}")
            if high < math.inf:
                conditions.append(f"below {high:g}" if below else f"at most {high:g}")
            raise ValueError(f"{name} must be {' and '.join(conditions)}, got {value}")
        return number

    return check


def _are_equal_in_float32(first: float, second: float) -> bool:
    """A subnormal difference counts as 0, because compiled code flushes it."""
    return bool(abs(np.float32(first) - np.float32(second)) < np.finfo(np.float32).tiny)


def positive(name: str, value: Any) -> float:
    """Validates a finite number above 0.

    Args:
        name: the argument's name, for error messages.
        value: the argument.

    Returns:
        `value` as a Python float.
    """
    return real(0, above=True)(name, value)


def non_negative(name: str, value: Any) -> float:
    """Validates a finite number that is at least 0.

    Args:
        name: the argument's name, for error messages.
        value: the argument.

    Returns:
        `value` as a Python float.
    """
    return real(0)(name, value)


def probability(name: str, value: Any) -> float:
    """Validates a number strictly between 0 and 1.

    Args:
        name: the argument's name, for error messages.
        value: the argument.

    Returns:
        `value` as a Python float.
    """
    return real(0, 1, above=True, below=True)(name, value)


def integer(low: int, high: float = 2**31 - 1) -> Check:
    """Creates a validator for an integer. It accepts an integral float such as 1e5, but no bool.

    Args:
        low: the least value allowed.
        high: the greatest value allowed; by default that of int32.

    Returns:
        A validator that returns a Python int.

    Example:
        >>> ub.validation.integer(1)("horizon", 1e5)
        100000
    """

    def check(name: str, value: Any) -> int:
        number = value.item() if getattr(value, "shape", None) == () else value
        if isinstance(number, bool) or not isinstance(number, numbers.Real) or number % 1 != 0:
            raise TypeError(f"{name} must be an integer, got {value!r}")
        converted = int(cast(float, number))
        if not low <= converted <= high:
            limit = f"from {low:,} to {high:,}" if high < math.inf else f"at least {low:,}"
            raise ValueError(f"{name} must be {limit}, got {converted:,}")
        return converted

    return check


def optional(check: Check) -> Check:
    """Extends a validator to accept None.

    Args:
        check: the validator of other values.

    Returns:
        A validator that returns None or the result of `check`.
    """
    return lambda name, value: None if value is None else check(name, value)


def one_of(*choices: str) -> Check:
    """Creates a validator for a string from a fixed set.

    Args:
        *choices: the strings allowed.

    Returns:
        A validator that returns its value unchanged.
    """

    def check(name: str, value: Any) -> str:
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
        return value

    return check


def instance(cls: type) -> Check:
    """Creates a validator for an instance of a class.

    Args:
        cls: the class.

    Returns:
        A validator that returns its value unchanged.
    """

    def check(name: str, value: Any) -> Any:
        if not isinstance(value, cls):
            hint = f"; write {value.__name__}()" if isinstance(value, type) else ""
            raise TypeError(f"{name} must be an instance of {cls.__name__}, got {value!r}{hint}")
        return value

    return check


def function(name: str, value: Any) -> Any:
    """Validates a callable.

    Args:
        name: the argument's name, for error messages.
        value: the argument.

    Returns:
        `value`, unchanged.
    """
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {value!r}")
    return value


def sequence(name: str, value: Any) -> tuple[Any, ...]:
    """Validates a non-empty list or tuple.

    Args:
        name: the argument's name, for error messages.
        value: the argument.

    Returns:
        `value` as a tuple.
    """
    if not isinstance(value, list | tuple) or not value:
        raise TypeError(f"{name} must be a non-empty list, got {value!r}")
    return tuple(value)


def instances(cls: type, max_count: int) -> Check:
    """Creates a validator for a non-empty list or tuple of instances of a class.

    Args:
        cls: the class of every item.
        max_count: the greatest length allowed.

    Returns:
        A validator that returns a tuple.
    """

    def check(name: str, value: Any) -> tuple[Any, ...]:
        if len(sequence(name, value)) > max_count:
            raise ValueError(f"{name} must be at most {max_count}, got {len(value):,}")
        return tuple(instance(cls)(f"{name}[{index}]", item) for index, item in enumerate(value))

    return check


def integers(name: str, values: Any, low: int, high: int) -> np.ndarray:
    """Validates a non-empty sequence of integers in an interval.

    Args:
        name: the argument's name, for error messages.
        values: the argument.
        low: the least value allowed.
        high: the greatest value allowed.

    Returns:
        `values` as an int64 vector.
    """
    array = np.asarray(values)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iuf" or np.any(array % 1):
        raise ValueError(f"{name} must be a non-empty sequence of integers, got {values!r}")
    require_within(name, array, low, high, f"be from {low:,} to {high:,}")
    return array.astype(np.int64)


def array(*axes: str) -> Check:
    """Creates a validator for a non-empty array of numbers that are finite in float32.

    Args:
        *axes: a name for each axis, for error messages. Their number is the required rank.

    Returns:
        A validator that returns a float64 copy.
    """

    def check(name: str, value: Any) -> np.ndarray:
        try:
            values = np.array(value, np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
        if values.ndim != len(axes) or values.size == 0:
            raise ValueError(
                f"{name} must be a non-empty array of shape [{', '.join(axes)}], "
                f"got shape {list(values.shape)}"
            )
        require_within(name, values, -FLOAT32_MAX, FLOAT32_MAX, "be finite in float32, with no NaN")
        return values

    return check


def rows(*axes: str) -> Check:
    """Creates a validator for a matrix in a static field, which must be hashable.

    Args:
        *axes: the names of the two axes, for error messages.

    Returns:
        A validator that checks as `array` does, and returns a tuple of tuples.
    """
    return lambda name, value: tuple(map(tuple, array(*axes)(name, value).tolist()))


def require_within(name: str, values: np.ndarray, low: float, high: float, rule: str = "") -> None:
    """Raises ValueError, with the index, if an entry of an array is outside [low, high].

    Args:
        name: the argument's name, for the error message.
        values: the array. A tracer is not checked.
        low: the least value allowed.
        high: the greatest value allowed.
        rule: the message's text after "must"; by default "lie in [low, high]".
    """
    if isinstance(values, jax.core.Tracer):
        return
    inside = (low <= values) & (values <= high)
    if not inside.all():
        index = np.unravel_index(inside.argmin(), inside.shape)
        rule = rule or f"lie in [{low:g}, {high:g}]"
        location = f" at index {[int(i) for i in index]}" if index else ""
        raise ValueError(f"{name} must {rule}, got {values[index]:g}{location}")
