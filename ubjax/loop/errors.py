"""Run-time checks of a round. Traced code cannot raise, so it returns an error code."""

import enum

import jax
import jax.numpy as jnp

from ubjax.core import conformance
from ubjax.core.problem import Problem
from ubjax.loop.round import Transition

# A mean is computed, so rounding may take it just past the reward range, or past the supremum.
_RANGE_TOLERANCE = 1e-6
_SUPREMUM_TOLERANCE = 1e-5


class Check(enum.Enum):
    """Each value is the message for a failure, in which {range} is the reward range."""

    FEATURES = (
        "the features hold a NaN or an infinity, or are outside the space given to "
        "processes.Function: check the environment's observe"
    )
    CONTEXT_ID = "the context id is not from 0 to num_ids - 1: increase the Problem's num_ids"
    MASK = "the mask leaves no action available: keep at least one entry True"
    PROBABILITY = (
        "the action's probability is NaN or not in (0, 1]: check the learner for an overflow"
    )
    ACTION = (
        "the action is not an available one: check for NaN scores, for weights without a positive "
        "sum, and for a policy that returns an action outside the space"
    )
    MEAN = (
        "a mean reward is NaN, infinite or outside the reward range {range}: correct the mean or "
        "the Problem's reward_range"
    )
    SUPREMUM = "the action's mean is above that of the environment's best_action or supremum"
    BEST_ACTION = "the environment's best_action is not one of its actions"
    COMPARATORS = "the environment's comparators returned an action outside the action space"
    REWARD = (
        "the reward is NaN, infinite or outside the reward range {range}: correct the reward or "
        "the Problem's reward_range"
    )
    STATE = (
        "the learner's state holds a NaN, from this round or an earlier one: check its update for "
        "an overflow or a division by zero"
    )
    SCORES = (
        "the action comes from an argmax or argmin over scores that hold a NaN, as 0 / 0 gives for "
        "an arm without pulls: replace it first, as in jnp.where(pulls == 0, jnp.inf, scores)"
    )

    @property
    def error_code(self) -> int:
        """Its index plus 1, as 0 means that no check failed."""
        return list(Check).index(self) + 1


ERROR_MESSAGES = tuple(check.value for check in Check)  # by error code - 1


def compute_error_code(
    transition: Transition, problem: Problem, *, check_contexts: bool, check_comparators: bool
) -> jax.Array:
    """Return the error code of the first check that the round fails, or 0."""
    observation = transition.observation
    action = transition.decision.action
    low, high = problem.reward_range

    def is_in_range(value: jax.Array, tolerance: float = 0.0) -> jax.Array:
        is_inside = (value >= low - tolerance) & (value <= high + tolerance)
        return is_inside if problem.bounded else is_inside & jnp.isfinite(value)

    tolerance = _RANGE_TOLERANCE * (high - low) if problem.bounded else 0.0
    context_id = observation.context_id
    mean = transition.compute_mean(action)
    supremum = transition.compute_supremum()
    best_action = transition.env.best_action(transition.env_state, observation)
    # Causes come before their effects.
    outcomes = {
        Check.FEATURES: not check_contexts or jnp.all(jnp.isfinite(observation.features)),
        Check.CONTEXT_ID: not (check_contexts and problem.num_ids)
        or (context_id >= 0) & (context_id < problem.num_ids),  # type: ignore[operator]
        Check.MASK: observation.mask is None or jnp.any(observation.mask),
        **({} if transition.has_nan_score is None else {Check.SCORES: ~transition.has_nan_score}),
        Check.PROBABILITY: conformance.is_probability(transition.decision.probability),
        Check.ACTION: conformance.is_available(action, observation, problem),
        Check.MEAN: is_in_range(mean, tolerance) & is_in_range(supremum, tolerance),
        Check.SUPREMUM: mean <= supremum + _SUPREMUM_TOLERANCE * (1 + abs(supremum)),
        Check.BEST_ACTION: best_action is None or problem.actions.contains(best_action),
        Check.COMPARATORS: not check_comparators
        or jnp.all(jax.vmap(problem.actions.contains)(transition.compute_comparators())),
        Check.REWARD: is_in_range(transition.reward),
    }
    error_code = jnp.int32(0)
    for check, has_passed in reversed(outcomes.items()):
        error_code = jnp.where(has_passed, error_code, check.error_code)
    return error_code
