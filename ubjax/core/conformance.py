"""Trace-time checks that the results of a learner or an environment satisfy its interface."""

from typing import Any

import jax
import jax.numpy as jnp

from ubjax.core.interfaces import Decision, Environment, Observation
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box, Finite, Space

_MAX_PROBABILITY = 1 + 1e-6  # allows for float32 rounding


class ContractError(TypeError):
    """A learner or an environment returned something that its contract does not allow."""


def convert_to_arrays(state: Any) -> Any:
    """Converts Python numbers and weakly typed arrays in `state` to strongly typed arrays."""

    def convert_leaf(leaf: Any) -> jax.Array:
        array = jnp.asarray(leaf)
        if jax.typeof(array).weak_type:
            return jax.lax.convert_element_type(array, array.dtype)
        return array

    return jax.tree.map(convert_leaf, state)


def contains_nan(state: Any) -> jax.Array:
    floats = [leaf for leaf in jax.tree.leaves(state) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    return jnp.any(jnp.array([jnp.any(jnp.isnan(leaf)) for leaf in floats], bool))


def check_same_state(method: str, before: Any, after: Any) -> Any:
    """Returns `after` as arrays, and raises unless it has the types and structure of `before`."""
    expected: Any = jax.tree.structure(before)
    if expected != (actual := jax.tree.structure(after)):
        raise ContractError(
            f"{method} must return a state with the structure {expected}, got {actual}"
        )
    after = convert_to_arrays(after)
    for (path, old), new in zip(
        jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True
    ):
        if _format_type(old) != _format_type(new):
            raise ContractError(
                f"{method} changed state{jax.tree_util.keystr(path)} "
                f"from {_format_type(old)} to {_format_type(new)}; "
                "keep the dtype and shape that init returned"
            )
    return after


def unpack_result(record_type: type, method: str, before: Any, result: Any) -> tuple[Any, Any]:
    """Checks and unpacks the (state, record) pair that `act` or `observe` returned."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], record_type)):
        actual = [type(part).__name__ for part in result] if type(result) is tuple else type(result)
        raise ContractError(f"{method} must return (state, {record_type.__name__}), got {actual}")
    return check_same_state(method, before, result[0]), result[1]


def check_array(name: str, value: Any, shape: tuple[int, ...], dtype: Any = jnp.number) -> None:
    """Raises unless `value` has `shape` and a subtype of the abstract `dtype`."""
    if (
        value is None
        or jnp.shape(value) != shape
        or not jnp.issubdtype(jnp.result_type(value), dtype)
    ):
        actual = None if value is None else _format_type(value)
        raise ContractError(f"{name} must be {dtype.__name__} of shape {list(shape)}, got {actual}")


def check_action(name: str, action: Any, problem: Problem) -> None:
    if isinstance(problem.actions, Box):
        check_array(name, action, (problem.actions.dimension,), jnp.floating)
    else:
        check_array(name, action, (), jnp.integer)


def convert_action(name: str, value: Any, actions: Space) -> jax.Array:
    """Converts a user function's result to an action. A box of dimension 1 takes a scalar."""
    action = jnp.asarray(value)
    if not isinstance(actions, Box):
        if action.shape or jnp.issubdtype(action.dtype, jnp.floating):
            raise ContractError(
                f"{name} must return one integer action, got {_format_type(action)}"
            )
        return action.astype(jnp.int32)
    if jnp.atleast_1d(action).shape != (actions.dimension,):
        raise ContractError(
            f"{name} must return an action of shape [{actions.dimension}], "
            f"got {_format_type(action)}"
        )
    return jnp.atleast_1d(action).astype(float)


def is_available(action: jax.Array, observation: Observation, problem: Problem) -> jax.Array:
    """Whether `action` is in the action space and not masked."""
    return problem.actions.contains(action) & (observation.mask is None or observation.mask[action])


def is_probability(probability: jax.Array | None) -> Any:
    """Whether `probability` is None or in (0, 1]."""
    return probability is None or (probability > 0) & (probability <= _MAX_PROBABILITY)


def check_decision(method: str, decision: Decision, problem: Problem) -> None:
    name = f"{method}: Decision"
    check_action(f"{name}.action", decision.action, problem)
    if decision.probability is not None:
        check_array(f"{name}.probability", decision.probability, ())


def check_observation(method: str, observation: Observation, problem: Problem) -> None:
    name = f"{method}: Observation"
    check_array(f"{name}.features", observation.features, (problem.features.dimension,))
    if problem.num_ids is not None or observation.context_id is not None:
        shape = () if problem.num_ids else jnp.shape(observation.context_id)  # type: ignore[arg-type]
        check_array(f"{name}.context_id", observation.context_id, shape, jnp.integer)
    if problem.masked:
        check_array(f"{name}.mask", observation.mask, (problem.num_actions,), jnp.bool)
    elif observation.mask is not None:
        raise ContractError(f"{name} has a mask, so its Problem needs masked=True")
    if problem.action_features is not None:
        shape = problem.num_actions, problem.action_features.dimension
        check_array(f"{name}.action_features", observation.action_features, shape)


def check_means(env: Environment, state: Any, observation: Observation, problem: Problem) -> None:
    """Checks the inputs of the metrics. JAX would silently clamp an index into too few means."""
    name = type(env).__name__
    if isinstance(problem.actions, Finite) and type(env).mean_rewards != Environment.mean_rewards:
        means = env.mean_rewards(state, observation)
        check_array(f"{name}.mean_rewards", means, (problem.num_actions,))
    if (best_action := env.best_action(state, observation)) is not None:
        check_action(f"{name}.best_action", best_action, problem)
        check_array(f"{name}.mean", env.mean(state, observation, best_action), ())
    check_array(f"{name}.supremum", env.supremum(state, observation), ())


def _format_type(array: Any) -> str:
    return f"{jnp.result_type(array)}{list(jnp.shape(array))}"
