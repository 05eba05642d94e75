"""The contract suite. Call it from a test, on a learner or an environment of your own.

Each check raises an AssertionError, or the error that `simulate` would, naming what is wrong.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax import envs
from ubjax.compiler.jax_settings import use_standard_settings
from ubjax.compiler.mapping import execute_map, trace_map
from ubjax.contexts.fingerprint import compute_fingerprint
from ubjax.core import conformance
from ubjax.core.interfaces import Decision, Environment, Learner, Observation
from ubjax.core.problem import Problem
from ubjax.core.spaces import Finite
from ubjax.engine.simulate import simulate
from ubjax.learners.classic.uniform import Uniform
from ubjax.learners.universal.expinf import ExpInf
from ubjax.loop.round import (
    States,
    Transition,
    declare_noise,
    deliver_due_feedback,
    initialize_states,
    learn,
    run_round,
)
from ubjax.numerics.noise import draw
from ubjax.numerics.pytrees import flatten_arrays

__all__ = ["check_environment", "check_learner"]

_SEED_COUNT = 4
_DRAW_COUNT = 8192
# The tolerance of a frequency or an average. A correct one exceeds it with probability 4e-8.
_MAX_STANDARD_ERRORS = 5.5
# An average may also be off by this many outcomes, for rounding and for outcomes too rare to draw.
_MAX_MISSED_OUTCOMES = 16


@use_standard_settings()
def check_learner(learner: Learner, env: Environment | None = None, *, horizon: int = 100) -> None:
    """Checks that a learner satisfies the `Learner` interface.

    It must run in `simulate` and in a plain `scan`, be pure, play each action with the probability
    that it reports, accept late feedback, and accept an initial state at any round.

    Args:
        learner: the learner, not yet bound.
        env: the environment to run it on; by default six recurring contexts with three actions.
        horizon: the number of rounds to run.
    """
    if env is None:
        env = envs.Contextual(envs.processes.FiniteSupport(6), envs.mechanisms.RandomBest(3))
    name = type(learner).__name__
    bound = _simulate_and_bind(learner, env, horizon)
    state, _, last = _run_in_scan(bound, env, horizon)
    _check_late_feedback(name, bound, last)
    if isinstance(bound.problem.actions, Finite):
        _check_probabilities(name, bound, state, last.observation)


@use_standard_settings()
def check_environment(
    env: Environment, learner: Learner | None = None, *, horizon: int = 100
) -> None:
    """Checks that an environment satisfies the `Environment` interface.

    It must run in `simulate` and in a plain `scan`, be pure, respect its `Problem`, and return
    rewards whose averages are its means, none of which may exceed the best action's.

    Args:
        env: the environment.
        learner: the learner to run on it; by default `Uniform`, or `ExpInf` if there are
            infinitely many actions.
        horizon: the number of rounds to run.
    """
    if learner is None:
        learner = Uniform() if isinstance(env.problem.actions, Finite) else ExpInf()
    name = type(env).__name__
    bound = _simulate_and_bind(learner, env, horizon)
    _, observations, last = _run_in_scan(bound, env, horizon)
    _check_contexts(name, observations, bound.problem, horizon)
    _check_environment_is_pure(name, env, last)
    _check_means(name, env, last)


def _simulate_and_bind(learner: Learner, env: Environment, horizon: int) -> Learner:
    """Raises whatever `simulate` would, and otherwise returns the bound learner."""
    simulate(learner, env, horizon=horizon, seeds=_SEED_COUNT, progress=False)
    return learner.bind(env.problem_for(horizon))


def _run_in_scan(
    learner: Learner, env: Environment, horizon: int
) -> tuple[Any, Observation, Transition]:
    """Runs a loop such as a user would write.

    Returns:
        The learner's final state, every round's observation, and the last round.
    """

    def run() -> tuple[Any, Observation, Transition]:
        learner_key, env_key, noise_key = jax.random.split(jax.random.key(0), 3)

        def step(states: States, round: jax.Array) -> tuple[States, Transition]:
            noise = draw(declare_noise(learner, env), noise_key, round)
            states, transition = run_round(learner, env, states, round, noise)
            states = deliver_due_feedback(learner, states, transition)
            # `scan` would stack a copy of the environment's data for each round.
            return states, transition._replace(env=None)  # type: ignore[arg-type]

        states = initialize_states(learner, env, learner_key, env_key)
        states, transitions = jax.lax.scan(step, states, jnp.arange(1, horizon + 1, dtype="int32"))
        last = jax.tree.map(lambda leaf: leaf[-1], transitions)
        return states.learner, transitions.observation, last

    state, observations, last = _compile_and_run(run)
    return state, observations, last._replace(env=env)


def _check_late_feedback(name: str, learner: Learner, last: Transition) -> None:
    """Acts twice from an initial state at a late round, and then updates in reverse order."""

    def run() -> tuple[Any, jax.Array]:
        noise = draw(learner.noise, jax.random.key(1))

        def act(state: Any, _: None) -> tuple[Any, Decision]:
            return learner.act(state, last.observation, noise)

        def update(state: Any, decision: Decision) -> tuple[Any, None]:
            return learn(learner, state, (last.observation, decision, last.reward)), None

        state = conformance.convert_to_arrays(learner.init(jax.random.key(2)))
        state, decisions = jax.lax.scan(act, state, length=2)
        state, _ = jax.lax.scan(update, state, decisions, reverse=True)
        action = decisions.action[0]
        is_valid = learner.problem.actions.contains(action) & ~conformance.contains_nan(state)
        return (state, action), is_valid

    _, is_valid = _check_pure(name, run)
    if not is_valid:
        raise AssertionError(
            f"{name} returns an invalid action, or has a NaN in its state, if it starts mid-run "
            "and its feedback comes late: act may be called again before update"
        )


def _check_probabilities(name: str, learner: Learner, state: Any, observation: Observation) -> None:
    """Compares each action's reported probability with its frequency, by a binomial test."""
    from scipy import stats

    def act(noise: Any) -> tuple[jax.Array, jax.Array | None]:
        _, decision = learner.act(state, observation, noise)
        return decision.action, decision.probability

    draws, probabilities = _compile_and_run(lambda: _sample(act, learner.noise))
    if probabilities is None:
        return
    actions, first_indices, counts = np.unique(draws, return_index=True, return_counts=True)
    reported = np.clip(np.asarray(probabilities, np.float64)[first_indices], 0, 1)
    confidence = 1 - 2 * stats.norm.sf(_MAX_STANDARD_ERRORS)
    low, high = stats.binom.interval(confidence, _DRAW_COUNT, reported)
    is_outside = (counts < low) | (counts > np.maximum(high, 1))
    if is_outside.any():
        index = is_outside.argmax()
        raise AssertionError(
            f"{name} reports probability {reported[index]:.4g} for action {actions[index]}, "
            f"but plays it with frequency {counts[index] / _DRAW_COUNT:.4g}"
        )


def _check_contexts(name: str, observations: Observation, problem: Problem, horizon: int) -> None:
    """Checks every round's context against `features`, `max_contexts` and `contexts_repeat`."""

    def inspect_context(observation: Observation) -> tuple[jax.Array, jax.Array]:
        return problem.features.contains(observation.features), compute_fingerprint(observation)

    is_inside, fingerprints = _compile_and_run(lambda: jax.lax.map(inspect_context, observations))
    if not np.asarray(is_inside).all():
        raise AssertionError(
            f"{name} returns features outside {problem.features}: widen Problem.features"
        )
    context_count = len(np.unique(fingerprints, axis=0))
    if context_count > (problem.max_contexts or horizon):
        raise AssertionError(
            f"{name} returns {context_count} distinct contexts, "
            f"but declares max_contexts={problem.max_contexts}"
        )
    if context_count < horizon and not problem.contexts_repeat:
        raise AssertionError(f"{name} repeats a context, but declares contexts_repeat=False")


def _check_environment_is_pure(name: str, env: Environment, last: Transition) -> None:
    def run() -> tuple[Any, Observation, jax.Array]:
        noise = draw(env.context_noise, jax.random.key(2))
        state, observation = env.observe(env.init(jax.random.key(1)), jnp.int32(1), noise)
        return state, observation, last.compute_reward(last.decision.action)

    _check_pure(name, run)


def _check_means(name: str, env: Environment, last: Transition) -> None:
    """Compares average rewards with declared means, for the last action and for the best."""

    def sample_action(action: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        def draw_reward(noise: Any) -> jax.Array:
            return last._replace(reward_noise=noise).compute_reward(action)

        return action, last.compute_mean(action), _sample(draw_reward, env.reward_noise)

    def run() -> list[tuple[jax.Array, jax.Array, jax.Array]]:
        actions = last.decision.action, env.best_action(last.env_state, last.observation)
        return [sample_action(action) for action in actions if action is not None]

    for action, declared_mean, draws in _compile_and_run(run):
        mean = float(declared_mean)
        rewards = np.asarray(draws, np.float64)
        tolerance = _MAX_STANDARD_ERRORS * rewards.std() / _DRAW_COUNT**0.5
        tolerance += _MAX_MISSED_OUTCOMES * max(abs(mean), 1) / _DRAW_COUNT
        if abs(rewards.mean() - mean) > tolerance:
            raise AssertionError(
                f"{name} declares the mean {mean:.4g} for action {action}, "
                f"but its average reward is {rewards.mean():.4g}"
            )


def _check_pure(name: str, function: Callable[[], Any]) -> Any:
    """Traces and runs `function` twice, to detect randomness or state outside JAX."""
    first, second = (_compile_and_run(function) for _ in range(2))
    if _list_bytes(first) != _list_bytes(second):
        raise AssertionError(
            f"{name} is not pure: the same arguments gave two different results. "
            "Take randomness only from `noise`, and keep all that changes in the state."
        )
    return first


def _list_bytes(tree: Any) -> list[bytes]:
    return [np.asarray(array).tobytes() for array in flatten_arrays(tree)]


def _sample(function: Callable[[Any], Any], declared_noise: Any) -> Any:
    """Evaluates `function` on _DRAW_COUNT independent draws of the noise."""
    key = jax.random.key(3)
    rounds = jnp.arange(_DRAW_COUNT, dtype=jnp.int32)
    return jax.lax.map(lambda round: function(draw(declared_noise, key, round)), rounds)


def _compile_and_run(function: Callable[[], Any]) -> Any:
    """`jax.jit(function)()` on the default back end, which compiles several times faster."""
    program = trace_map(lambda _: function(), (), (jax.ShapeDtypeStruct((), np.int32),))
    outputs = execute_map(program, (), (np.zeros(1, np.int32),), jax.device_put(0).device)
    return jax.tree.map(lambda array: jax.device_put(array[0]), outputs)
