"""Finding the traced field, if any, that caused an error by being used as a Python value."""

import bisect
import os
import traceback
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from ubjax.loop.seed import Loop
from ubjax.numerics.pytrees import infer_types, is_key

# For one and the same mistake, their frames differ between a traced and a concrete value.
_LIBRARY_DIRECTORIES = tuple(
    os.path.dirname(module.__file__ or "") + os.sep for module in (jax, np)
)


def find_field_needing_static(loop: Loop, function: Callable[[Loop], Any]) -> str | None:
    """Return the name of a scalar field whose being traced makes `function(loop)` raise.

    JAX's errors do not reliably name it, so this traces again with concrete values in the first n
    scalar fields, and bisects for the least n with which that error is no longer raised.
    """
    paths_and_leaves, structure = jax.tree.flatten_with_path(loop)
    leaves = [leaf for _, leaf in paths_and_leaves]
    scalar_indices = [
        index for index, leaf in enumerate(leaves) if not leaf.shape and not is_key(leaf)
    ]

    def locate_error(concrete_count: int) -> Hashable:
        concrete = {index: np.asarray(leaves[index]) for index in scalar_indices[:concrete_count]}

        def call_function(traced: list[Any]) -> Any:
            mixed = [concrete.get(index, leaf) for index, leaf in enumerate(traced)]
            return function(jax.tree.unflatten(structure, mixed))

        try:
            infer_types(call_function, leaves)
        except Exception as error:  # User code may raise anything.
            frames = traceback.extract_tb(error.__traceback__)
            return tuple(
                (frame.filename, frame.lineno, frame.colno)
                for frame in frames
                if not frame.filename.startswith(_LIBRARY_DIRECTORIES)
            )
        return None

    location = locate_error(0)
    if location is None or locate_error(len(scalar_indices)) == location:
        return None
    counts = range(1, len(scalar_indices))
    position = bisect.bisect_left(counts, True, key=lambda count: locate_error(count) != location)
    (owner, *path), _ = paths_and_leaves[scalar_indices[position]]
    return type(getattr(loop, owner.name)).__name__ + jax.tree_util.keystr(tuple(path))
