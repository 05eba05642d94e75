"""Perturbed-history exploration with a linear model."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp

from ubjax.core import validation
from ubjax.core.interfaces import Decision, Learner, Observation
from ubjax.core.module import parameter, static
from ubjax.core.problem import Problem
from ubjax.core.sampling import best
from ubjax.learners.common.logged import replace_action
from ubjax.learners.common.wrappers import Composed
from ubjax.learners.regression.round_robin import RoundRobin
from ubjax.models.base import Feedback
from ubjax.models.linear import Ridge, SharedRidge, get_action_box
from ubjax.models.posterior import Posterior
from ubjax.numerics.noise import Bits, Keys, Uniforms, draw
from ubjax.numerics.records import state_class
from ubjax.numerics.sums import dot

_WORD_BIT_COUNT = 32


class LinPHE(Composed):
    """Plays greedily on a ridge regression, with new pseudo-rewards in its history each round.

    Every reward gets a = `perturbation` pseudo-rewards from Bernoulli(1/2). The regression is
    `SharedRidge` if actions have features, and otherwise `Ridge`. Bounded rewards are mapped to
    [0, 1]; others keep their units, and get pseudo-rewards of 1/2 or -1/2. It first plays each
    action once, or as many actions as a shared regression has weights. No probability is reported.

    Reference: Kveton, Szepesvari, Ghavamzadeh and Boutilier (2019), "Perturbed-history exploration
    in stochastic linear bandits". Here rewards that are a multiple of `memory` apart share their
    pseudo-rewards, each with a fixed random sign, so a round's cost does not grow.

    Attributes:
        perturbation: a, at most 32. For a fraction, ceil(a) pseudo-rewards are scaled to the mean
            a / 2 and the variance a / 4.
        ridge: the L2 penalty, which is the prior precision of each weight.
        memory: how many rewards have independent pseudo-rewards.
    """

    perturbation: float = parameter(2.0, check=validation.real(0, _WORD_BIT_COUNT, above=True))
    ridge: float = parameter(1.0, check=validation.positive)
    memory: int = static(128, check=validation.integer(1, 2**24))

    def compose(self, problem: Problem) -> Learner:
        is_shared = bool(problem.action_features or problem.action_vectors)
        problem.require(self, finite_actions=True, features=not is_shared)
        model = (SharedRidge if is_shared else Ridge)(self.ridge, compensated=False)
        learner = _PerturbedHistory(
            model.bind(problem.with_unit_rewards()), self.perturbation, self.memory
        )
        pulls = (get_action_box(problem).dimension + 1) / problem.num_actions if is_shared else 1
        return RoundRobin(learner, min(pulls, 1)).bind(problem)


@state_class
class PerturbedState:
    posterior: Posterior  # of the real rewards
    inputs: jax.Array  # [K or 1, d + 1, memory] sums of each regression's past inputs, with signs
    key: jax.Array  # for the signs
    count: jax.Array  # [] int32: rewards received


class _PerturbedHistory(Learner[PerturbedState]):
    """Ranks actions by w . x + x^T A^-1 sum x_l z_l, for centred sums z_l of pseudo-rewards.

    That is the prediction from the perturbed history, up to a common factor and shift.
    """

    model: Ridge  # bound
    perturbation: float
    memory: int = static()

    @property
    def _algorithm_revision(self) -> int:
        return super()._algorithm_revision + 1  # Revision 0 drew a word for each sum.

    @property
    def noise(self) -> tuple[Keys, Uniforms]:
        return Keys(), Uniforms()

    def init(self, key: jax.Array) -> PerturbedState:
        model_key, key = jax.random.split(key)
        posterior = self.model.init(model_key)
        regression_count, dimension = posterior.weights.value.shape
        inputs = jnp.zeros((regression_count, dimension, self.memory))
        return PerturbedState(posterior=posterior, inputs=inputs, key=key, count=jnp.int32(0))

    def act(
        self, state: PerturbedState, observation: Observation, noise: Any
    ) -> tuple[PerturbedState, Decision]:
        key, tie_break = noise
        prediction = self.model.predict(state.posterior, observation)
        sums = dot(state.inputs, self._draw_pseudo_rewards(key))
        if isinstance(self.model, SharedRidge):
            offsets = dot(prediction.memo, state.posterior.solve(sums[0], jnp.int32(0)))
        else:
            offsets = jnp.sum(state.posterior.solve_all(prediction.memo) * sums, 1)
        action = best(prediction.mean + offsets, tie_break, observation.mask).action
        return state, Decision(action=action, memo=prediction)

    def _draw_pseudo_rewards(self, key: jax.Array) -> jax.Array:
        """The centred sums z, [memory]. Each pseudo-reward takes one bit of a random word."""
        words = Bits(math.ceil(self.memory / _WORD_BIT_COUNT), 1)
        shifts = jnp.arange(_WORD_BIT_COUNT, dtype=jnp.uint32)[None]

        def add_bits(index: jax.Array, ones: jax.Array) -> jax.Array:
            return ones + (draw(words, key, index) >> shifts & 1).astype(jnp.int32)

        count = jnp.ceil(self.perturbation)
        zeros = jnp.zeros((words.shape[0], _WORD_BIT_COUNT), jnp.int32)
        ones = jax.lax.fori_loop(0, count.astype(jnp.int32), add_bits, zeros).ravel()[: self.memory]
        return (ones.astype(float) - count / 2) * jnp.sqrt(self.perturbation / count)

    def update(
        self, state: PerturbedState, observation: Observation, decision: Decision, reward: jax.Array
    ) -> PerturbedState:
        prediction, action = decision.memo, decision.action
        feedback = Feedback(
            observation=observation,
            prediction=prediction,
            action=action,
            reward=self.problem.unit_reward(reward),
        )
        is_shared = isinstance(self.model, SharedRidge)
        index, inputs = (0, prediction.memo[action]) if is_shared else (action, prediction.memo)
        sign = jnp.where(draw(Uniforms(), state.key, state.count) < 0.5, -1.0, 1.0)
        return dataclasses.replace(
            state,
            posterior=self.model.update(state.posterior, feedback),
            inputs=state.inputs.at[index, :, state.count % self.memory].add(sign * inputs),
            count=state.count + 1,
        )

    def substitute_action(
        self, state: PerturbedState, observation: Observation, decision: Decision, logged: Decision
    ) -> tuple[PerturbedState, Decision]:
        return state, replace_action(decision, logged)

    def predict_rewards(
        self, state: PerturbedState, observation: Observation, decision: Decision
    ) -> jax.Array:
        return self.problem.restore_reward(decision.memo.mean)
