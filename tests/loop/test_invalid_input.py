"""An invalid value during a run raises an error with its learner, seed and round."""

import math

import jax.numpy as jnp
import pytest

import ubjax as ub
from tests.core.stubs import FirstAction
from ubjax.envs import (
    Contextual,
)
from ubjax.envs.processes import IID


class LateInvalidEnv(ub.Environment):
    """From round 37 on, returns these values."""

    feature: float = 0.5
    context_id: int = 0
    available: bool = True
    mean_reward: float = 0.5
    late_reward: float = 0.5
    problem = ub.Problem(ub.Finite(2), ub.Box.unit(1), num_ids=3, masked=True)

    def observe(self, state, round, noise):
        return state, ub.Observation(
            round=round,
            features=jnp.where(round < 37, 0.5, self.feature)[None],
            context_id=jnp.where(round < 37, 0, self.context_id),
            mask=jnp.array([(round < 37) | self.available, True]),
        )

    def mean_rewards(self, state, observation):
        return jnp.array([0.5, jnp.where(observation.round < 37, 0.5, self.mean_reward)])

    def reward(self, state, observation, action, noise):
        return jnp.where(observation.round < 37, 0.5, self.late_reward)


class LateInvalidLearner(FirstAction):
    """From round 37 on, returns these values."""

    action: int = 0
    probability: float = 1.0
    total: float = 0.0

    def act(self, state, observation, noise):
        is_early = observation.round < 37
        return {"total": jnp.where(is_early, 0.0, self.total)}, ub.Decision(
            action=jnp.where(is_early, 0, self.action),
            probability=jnp.where(is_early, 1.0, self.probability),
        )


@pytest.mark.parametrize(
    ("learner", "env", "message"),
    [
        (LateInvalidLearner(), LateInvalidEnv(late_reward=math.nan), "37: the reward is NaN"),
        (
            LateInvalidLearner(),
            LateInvalidEnv(late_reward=1.001),
            r"37: the reward .* range \[0.0, 1.0\]",
        ),
        (
            LateInvalidLearner(),
            LateInvalidEnv(late_reward=-0.001),
            r"37: the reward .* range \[0.0, 1.0\]",
        ),
        (LateInvalidLearner(), LateInvalidEnv(mean_reward=math.nan), "37: a mean reward is NaN"),
        (LateInvalidLearner(), LateInvalidEnv(mean_reward=1.5), "37: a mean reward .* outside"),
        (
            LateInvalidLearner(),
            LateInvalidEnv(feature=math.nan, late_reward=math.nan),
            "37: the features hold a NaN",
        ),
        (LateInvalidLearner(), LateInvalidEnv(context_id=3), "37: the context id"),
        (
            LateInvalidLearner(),
            LateInvalidEnv(available=False),
            "37: the action is not an available one",
        ),
        (LateInvalidLearner(action=2), LateInvalidEnv(), "37: the action is not an available one"),
        (LateInvalidLearner(probability=0.0), LateInvalidEnv(), "37: the action's probability"),
        (
            LateInvalidLearner(total=math.nan),
            LateInvalidEnv(),
            "48: the learner's state holds a NaN",
        ),
    ],
)
def test_an_error_in_a_run_names_learner_seed_and_round(learner, env, message):
    with pytest.raises(ub.SimulationError, match=f"learner 'mine', seed 12, round {message}"):
        ub.simulate({"mine": learner}, env, horizon=100, seeds=[12])


def test_an_error_past_the_horizon_is_not_raised():
    result = ub.simulate(
        LateInvalidLearner(), LateInvalidEnv(late_reward=math.nan), horizon=36, seeds=1
    )
    assert result.reward[0, 0, -1] == 18


def test_a_rare_error_reports_its_own_seed_and_round():
    class RareNaN(Contextual):
        limit: float = 1.0

        def reward(self, state, observation, action, noise):
            return jnp.where(observation.features[0] >= self.limit, jnp.nan, 0.5)

    def run(limit):
        env = RareNaN(IID(), lambda x: jnp.full(2, 0.5), limit=limit)
        options = {"seeds": range(100, 130), "batch_size": 8, "rounds": "all"}
        return ub.simulate(FirstAction(), env, horizon=50, record="features", **options)

    features = run(1.0).features.squeeze()
    peak = features.isel(features.argmax(...))
    location = f"seed {peak.seed.item()}, round {peak['round'].item()}:"
    with pytest.raises(ub.SimulationError, match=location):
        run(peak.item())
