"""The types that a function returns, traced again only if the function may have changed."""

from collections.abc import Callable
from typing import Any

import jax

from ubjax.compiler.backends import LruCache
from ubjax.compiler.dependencies import compute_dependency_key
from ubjax.compiler.jax_settings import describe_settings
from ubjax.compiler.program import retrace

_result_types = LruCache(256)


def infer_result_types(function: Callable[[], Any]) -> Any:
    """`jax.eval_shape(function)`."""

    def trace() -> Any:
        with retrace(object()):
            return jax.eval_shape(function)

    if key := compute_dependency_key(function):
        return _result_types.get_or_build((key, describe_settings()), trace)
    return jax.eval_shape(function)
