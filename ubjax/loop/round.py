"""One round of one seed: observe, decide, respond and learn.

`simulate` runs all four steps. `Agent` and replay call the learner's two, and `GymEnv` the
environment's, so each contract is checked in one place.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ubjax.compiler.nan_tracking import call_tracking_nans
from ubjax.core import conformance
from ubjax.core.interfaces import Decision, Environment, Learner, Observation
from ubjax.core.problem import Problem
from ubjax.loop.feedback import FeedbackQueue, compute_arrival_round
from ubjax.numerics.noise import draw
from ubjax.numerics.pytrees import infer_types


class States(NamedTuple):
    learner: Any
    env: Any
    queue: FeedbackQueue | None = None  # if rewards are delayed


class RoundNoise(NamedTuple):
    """What a round takes from each of the streams CONTEXT, REWARD and LEARNER."""

    context: Any
    reward_and_delay: tuple[Any, Any]
    learner: Any


class Transition(NamedTuple):
    """A completed round."""

    env: Environment
    env_state: Any  # before the environment saw the action
    observation: Observation
    reward_noise: Any
    decision: Decision
    reward: jax.Array
    has_nan_score: jax.Array | None = None  # whether the action came from an argmax over a NaN

    @property
    def feedback(self) -> tuple[Observation, Decision, jax.Array]:
        """The arguments of the learner's `update`."""
        return self.observation, self.decision, self.reward

    def compute_mean(self, action: jax.Array) -> jax.Array:
        return self.env.mean(self.env_state, self.observation, action)

    def compute_reward(self, action: jax.Array) -> jax.Array:
        reward = self.env.reward(self.env_state, self.observation, action, self.reward_noise)
        return jnp.asarray(reward, float)

    def compute_supremum(self) -> jax.Array:
        return self.env.supremum(self.env_state, self.observation)

    def compute_comparators(self) -> jax.Array:
        return jnp.asarray(self.env.comparators(self.env_state, self.observation))


def require_best_action(
    env: Environment, state: Any, observation: Observation, purpose: str
) -> jax.Array:
    if (best := env.best_action(state, observation)) is None:
        raise ValueError(f"{purpose} needs a best action, but {type(env).__name__} has none")
    return best


def observe(
    env: Environment, problem: Problem, state: Any, round: jax.Array, noise: Any
) -> tuple[Any, Observation]:
    """Return the environment's next state, and the round's observation."""
    method = f"{type(env).__name__}.observe"
    returned = env.observe(state, round, noise)
    state, observation = conformance.unpack_result(Observation, method, state, returned)
    conformance.check_observation(method, observation, problem)
    conformance.check_means(env, state, observation, problem)
    return state, observation


def decide(
    learner: Learner, state: Any, observation: Observation, noise: Any
) -> tuple[Any, Decision]:
    """Return the learner's next state, and its decision."""
    method = f"{type(learner).__name__}.act"
    returned = learner.act(state, observation, noise)
    state, decision = conformance.unpack_result(Decision, method, state, returned)
    conformance.check_decision(method, decision, learner.problem)
    return state, decision


def respond(
    env: Environment,
    problem: Problem,
    state: Any,
    observation: Observation,
    decision: Decision,
    noise: Any,
) -> tuple[Any, Transition]:
    """Draw the reward, and let the environment react to the action."""
    name = type(env).__name__
    reward = jnp.asarray(env.reward(state, observation, decision.action, noise), float)
    conformance.check_array(f"{name}.reward", reward, ())
    if problem.full_feedback:
        label = require_best_action(env, state, observation, "full feedback")
        observation = dataclasses.replace(observation, label=label)
    updated = env.update(state, observation, decision.action, reward)
    transition = Transition(env, state, observation, noise, decision, reward)
    return conformance.check_same_state(f"{name}.update", state, updated), transition


def learn(learner: Learner, state: Any, feedback: tuple[Observation, Decision, jax.Array]) -> Any:
    """Return the learner's state after `feedback`."""
    method = f"{type(learner).__name__}.update"
    return conformance.check_same_state(method, state, learner.update(state, *feedback))


def declare_noise(learner: Learner, env: Environment) -> RoundNoise:
    delay_noise = learner.problem.timing.noise
    return RoundNoise(env.context_noise, (env.reward_noise, delay_noise), learner.noise)


def initialize_states(
    learner: Learner, env: Environment, learner_key: jax.Array, env_key: jax.Array
) -> States:
    states = conformance.convert_to_arrays(States(learner.init(learner_key), env.init(env_key)))
    if learner.problem.timing.span == 1:
        return states

    def get_first_feedback() -> Any:
        noise = draw(declare_noise(learner, env), env_key)
        _, transition = _interact(learner, env, states, jnp.int32(1), noise)
        return transition.feedback

    queue = FeedbackQueue.make_empty(infer_types(get_first_feedback), learner.problem)
    return states._replace(queue=queue)


def run_round(
    learner: Learner,
    env: Environment,
    states: States,
    round: jax.Array,
    noise: RoundNoise,
    *,
    checks_scores: bool = False,
) -> tuple[States, Transition]:
    """Execute one round. If rewards are delayed, `deliver_due_feedback` must follow.

    `checks_scores` sets the transition's `has_nan_score`, if `act` has an argmax or an argmin.
    """
    states, transition = _interact(learner, env, states, round, noise, checks_scores=checks_scores)
    if states.queue is None:
        updated = learn(learner, states.learner, transition.feedback)
        return states._replace(learner=updated), transition
    _, delay_noise = noise.reward_and_delay
    arrival_round = compute_arrival_round(round, learner.problem.timing, delay_noise)
    queue = states.queue.push_entry(transition.feedback, round, arrival_round)
    return states._replace(queue=queue), transition


def deliver_due_feedback(learner: Learner, states: States, transition: Transition) -> States:
    """Update the learner with the delayed rewards that arrive at the end of this round."""
    if states.queue is None:
        return states
    queue, state = states.queue.deliver_entries(
        transition.observation.round,
        transition.feedback,
        functools.partial(learn, learner),
        states.learner,
        is_random=learner.problem.timing.random,
    )
    return states._replace(learner=state, queue=queue)


def _interact(
    learner: Learner,
    env: Environment,
    states: States,
    round: jax.Array,
    noise: RoundNoise,
    *,
    checks_scores: bool = False,
) -> tuple[States, Transition]:
    problem = learner.problem
    reward_noise, _ = noise.reward_and_delay
    env_state, observation = observe(env, problem, states.env, round, noise.context)
    act = functools.partial(decide, learner, states.learner, observation, noise.learner)
    (learner_state, decision), has_nan_score = (
        call_tracking_nans(act, _get_action) if checks_scores else (act(), None)
    )
    env_state, transition = respond(env, problem, env_state, observation, decision, reward_noise)
    states = states._replace(learner=learner_state, env=env_state)
    return states, transition._replace(has_nan_score=has_nan_score)


def _get_action(act_result: tuple[Any, Decision]) -> jax.Array:
    _, decision = act_result
    return decision.action
