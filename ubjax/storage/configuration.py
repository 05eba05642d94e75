"""Learners and environments as JSON data."""

import dataclasses
import hashlib
import re
from typing import Any

import jax
import numpy as np

from ubjax.core.sweep import Sweep, SweepTemplate, contains_sweep
from ubjax.numerics.pytrees import is_key

_MAX_MESSAGE_VALUE_LENGTH = 80


def describe(value: Any, max_array_size: float = 1024) -> Any:
    """Converts a module to JSON data: its class's name and its arguments.

    An array of more than `max_array_size` elements is replaced by its digest.
    """
    if isinstance(value, Sweep):
        return {"sweep": describe(value.values, max_array_size), "labels": list(value.labels)}
    if isinstance(value, SweepTemplate):
        swept = {name: item for name, item in value.named_arguments.items() if contains_sweep(item)}
        first = describe(value.first, max_array_size)
        sweeps = describe(swept, max_array_size)
        return first | sweeps if isinstance(first, dict) else [first, sweeps]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [field.name for field in dataclasses.fields(value) if field.init]
        return {"type": type(value).__name__} | {
            name: describe(getattr(value, name), max_array_size) for name in fields
        }
    if isinstance(value, dict):
        return {str(name): describe(item, max_array_size) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item, max_array_size) for item in value]
    if isinstance(value, set | frozenset):  # whose order differs between processes
        return sorted((describe(item, max_array_size) for item in value), key=str)
    if isinstance(value, jax.Array) and is_key(value):
        return describe(jax.random.key_data(value))
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        if value.size <= max_array_size:
            return value.tolist()
        digest = hashlib.sha256(value.tobytes()).hexdigest()
        return {"shape": list(value.shape), "dtype": str(value.dtype), "sha256": digest}
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__}"
    return re.sub(r" at 0x\w+", "", repr(value))  # Addresses differ between processes.


def find_difference(stored: Any, current: Any, path: str) -> str | None:
    """Describes the first difference of two descriptions, ignoring fields added to a class."""
    if isinstance(stored, dict) and current in stored.get("one of", ()):  # from a migration
        return None
    if isinstance(stored, dict) and isinstance(current, dict):
        keys = stored if "type" in stored else stored | current
        children = [(f"{path}.{key}", stored.get(key), current.get(key)) for key in keys]
    elif isinstance(stored, list) and isinstance(current, list) and len(stored) == len(current):
        children = [(f"{path}[{index}]", old, current[index]) for index, old in enumerate(stored)]
    elif stored == current or (stored != stored and current != current):  # NaN equals NaN.
        return None
    else:
        old_text, new_text = (str(value)[:_MAX_MESSAGE_VALUE_LENGTH] for value in (stored, current))
        return f"{path} was {old_text}, and is now {new_text}"
    differences = (find_difference(old, new, child_path) for child_path, old, new in children)
    return next(filter(None, differences), None)
