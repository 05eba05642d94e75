"""Reusing a run's programs, from memory or from the disk, but never a stale one."""

import contextlib
import functools
import importlib.metadata
import json
from collections.abc import Hashable, Iterator
from typing import Any

import jax
import numpy as np

from ubjax.compiler import disk_cache
from ubjax.compiler.backends import LruCache
from ubjax.compiler.dependencies import (
    compute_dependency_key,
    get_package_version,
    hash_dependencies,
)
from ubjax.compiler.jax_settings import describe_settings, use_standard_settings
from ubjax.compiler.program import Program, retrace
from ubjax.compiler.type_trees import decode_types, encode_types
from ubjax.core import validation
from ubjax.core.interfaces import Decision, Learner, Observation
from ubjax.core.module import Module
from ubjax.engine.tracing import RunPrograms, define_programs, trace_programs
from ubjax.loop.seed import Loop, advance_seed

_reusable_programs = LruCache(256)


def is_built_in(value: Any) -> bool:
    """Whether a module consists of ubjax's classes and plain data, with no user-defined code.

    It only decides which traces are cached, and which redundant checks are skipped.
    """
    if isinstance(value, Module):
        return type(value).__module__.startswith("ubjax.") and is_built_in(vars(value))
    if isinstance(value, dict | list | tuple):
        return all(map(is_built_in, value.values() if isinstance(value, dict) else value))
    return not callable(value)


class TraceScope:
    """Traces a user's code at most once for each instance, and only if it may have changed."""

    def __init__(self) -> None:
        self._token = object()
        self._user_programs: dict[Hashable, RunPrograms] = {}

    @contextlib.contextmanager
    def retrace_user_code(self, module: Module) -> Iterator[None]:
        """Enter the context in which to trace `module`, with the standard JAX settings."""
        with (
            use_standard_settings(),
            contextlib.nullcontext() if is_built_in(module) else retrace(self._token),
        ):
            yield

    def get_programs(self, loop: Loop) -> RunPrograms:
        signature = _get_signature(loop)
        if version := _get_built_in_version(loop):
            key = signature, version
            return _reusable_programs.get_or_build(key, lambda: _load_or_trace(loop))
        if signature not in self._user_programs:
            self._user_programs[signature] = self._get_user_programs(loop, signature)
        return self._user_programs[signature]

    def _get_user_programs(self, loop: Loop, signature: Hashable) -> RunPrograms:
        def trace() -> RunPrograms:
            with use_standard_settings(), retrace(self._token):
                return _trace_user_programs(loop, signature)

        inputs = _compute_user_code_key(loop)
        if (signature, inputs) in _reusable_programs:
            return _reusable_programs.get_or_build((signature, inputs), trace)
        programs = trace()
        # Tracing may have had a side effect, and a callback may have one in each run.
        if inputs and inputs == _compute_user_code_key(loop) and all(programs.digests):
            _reusable_programs.get_or_build((signature, inputs), lambda: programs)
        return programs


def _get_built_in_version(module: Module) -> Hashable | None:
    """Return a key that changes if ubjax is patched, or None if `module` runs a user's code."""
    if not is_built_in(module):
        return None
    return get_package_version((jax.tree.structure(module), advance_seed))


@use_standard_settings()
def _compute_user_code_key(loop: Loop) -> Hashable | None:
    """With `_get_signature`, it differs wherever the programs can. None if there is no such key."""
    if jax.config.jax_disable_jit:
        return None
    key = compute_dependency_key((jax.tree.structure(loop), advance_seed))
    return key and (key, describe_settings())


@use_standard_settings()
def _describe_trace_inputs(loop: Module) -> str | None:
    """Return text that differs wherever the programs can, or None if there is no such text."""
    if jax.config.jax_disable_jit:
        return None
    leaves, structure = jax.tree.flatten(loop)
    digest = hash_dependencies((structure, advance_seed))
    return digest and f"{digest} {list(map(jax.typeof, leaves))} {describe_settings()}"


@use_standard_settings()
def _load_or_trace(loop: Loop) -> RunPrograms:
    """Return built-in programs. With their types and digests from the disk, they need no trace."""
    if not (inputs := _describe_trace_inputs(loop)):
        return trace_programs(loop)
    key = f"{inputs} {_list_library_versions()}"
    with contextlib.suppress(LookupError):
        if stored := disk_cache.load_derived(key):
            types, recordable, digests = json.loads(stored)
            start, advance, _ = define_programs(loop, decode_types(types))
            start.assume_digest(digests[0])
            advance.assume_digest(digests[1])
            return RunPrograms(start, advance, tuple(recordable))
    programs = trace_programs(loop)
    with contextlib.suppress(LookupError):
        if all(programs.digests):
            entry = encode_types(programs.state_types), programs.recordable, programs.digests
            disk_cache.store_derived(key, json.dumps(entry).encode())
    return programs


@use_standard_settings()
def assume_stored_digest(program: Program, module: Module, name: str) -> None:
    """Skip the trace of a program that only its types, a built-in `module` and `name` determine."""
    if not is_built_in(module) or not (inputs := _describe_trace_inputs(module)):
        return
    types = [(leaf.shape, leaf.dtype) for leaf in program.shared_types + program.state_types]
    key = f"{name} {inputs} {types} {_list_library_versions()}"
    if stored := disk_cache.load_derived(key):
        program.assume_digest(stored.decode())
    elif program.digest:
        disk_cache.store_derived(key, program.digest.encode())


@functools.cache
def _list_library_versions() -> list[str]:
    """Those that only traced code uses. Importing them would take longer."""
    return list(map(importlib.metadata.version, ("chex", "optax", "scipy")))


def _trace_user_programs(loop: Loop, signature: Hashable) -> RunPrograms:
    """Reuse a built-in learner's programs if the user's environment traces as it did before."""
    if (version := _get_built_in_version(loop.learner)) and not jax.config.jax_disable_jit:
        probe = _ProbeLearner().bind(loop.learner.problem)
        probed = trace_programs(loop.replace_unchecked(learner=probe))
        if all(probed.digests):
            key = signature, version, probed.digests, probed.recordable
            return _reusable_programs.get_or_build(key, lambda: trace_programs(loop))
    return trace_programs(loop)


class _ProbeLearner(Learner):
    """Reads every input of a learner, and plays an action that is unknown while tracing."""

    noise = None

    def init(self, key: jax.Array) -> Any:
        return self.problem.actions.sequence(0)

    def act(self, state: Any, observation: Observation, noise: None) -> tuple[Any, Decision]:
        return state, Decision(action=state)

    def update(self, state: Any, observation: Observation, decision: Decision, reward: Any) -> Any:
        return jax.lax.optimization_barrier((state, observation, reward))[0]


def _get_signature(loop: Loop) -> Hashable:
    """Return its classes, static fields and array types, and the settings that change a trace."""
    leaves, structure = jax.tree.flatten(loop)
    settings = jax.enable_x64.value, jax.config.jax_disable_jit
    return structure, tuple(map(jax.typeof, leaves)), settings


def convert_fields(module: Any) -> Any:
    """Return the module with its leaves as JAX arrays. Raise if a leaf cannot be converted."""
    check_fields(module)
    return jax.device_put(module)


def check_fields(module: Any) -> None:
    """Raise unless each leaf of the module can be converted to a JAX array."""
    for path, leaf in jax.tree.leaves_with_path(module):
        name = type(module).__name__ + jax.tree_util.keystr(path)
        if not isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float):
            raise TypeError(
                f"{name} is a {type(leaf).__name__}, not a number or an array: "
                "declare the field with ubjax.static()"
            )
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "iu":
            limits = np.iinfo(jax.dtypes.canonicalize_dtype(leaf.dtype))
            rule = f"fit in {limits.dtype}, or JAX would wrap it around"
            validation.require_within(name, leaf, limits.min, limits.max, rule)
