import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import ubjax as ub
from tests import kernels
from tests.harness import assert_mean_is, compute_average_regret, compute_standard_error
from tests.learners.helpers import get_class_name
from ubjax import models

PROBLEM = ub.Problem(ub.Finite(4), ub.Box.unit(2))
MASKED_PROBABILITY = 1 / (2 + 10 * math.sqrt(2 * 16) * 0.3)


class FixedModel(models.Model):
    """Has constant predictions. Its state is the last reward."""

    means: tuple = (0.7, 0.5, 0.7, 0.2)
    uncertainties: tuple = (0.01, 0.25, 0.04, 0.0)

    def init(self, key):
        return jnp.float32(0)

    def predict(self, state, observation):
        return models.Prediction(
            mean=jnp.array(self.means), uncertainty=jnp.array(self.uncertainties)
        )

    def update(self, state, feedback):
        return feedback.reward


def decide(rule, observation, key):
    return rule.act(0.0, observation, ub.draw(rule.noise, key))[1]


def sample_decisions(rule, mask=None):
    """Samples 20,000 decisions in round 16."""
    bound = rule.bind(PROBLEM)
    observation = ub.Observation(round=jnp.int32(16), mask=mask)
    keys = jax.random.split(jax.random.key(0), 20_000)
    return kernels.run_map(decide, (bound, observation), (keys,))


@pytest.mark.parametrize(
    ("rule", "mask", "expected"),
    [
        (ub.EpsilonGreedy(FixedModel(), 0.2), None, [0.45, 0.05, 0.45, 0.05]),
        (ub.EpsilonGreedy(FixedModel(), 0.6, decay=0.5), [0, 1, 1, 1], [0, 0.05, 0.9, 0.05]),
        (ub.UCB(FixedModel(), 0.5), None, [0, 0, 1, 0]),  # The bounds are 0.75, 0.75, 0.8 and 0.2.
        (ub.UCB(FixedModel(), 1), None, [0, 1, 0, 0]),
        (ub.UCB(FixedModel(), 1), [1, 0, 0, 1], [1, 0, 0, 0]),
        (
            ub.SquareCB(FixedModel(), 10),
            None,
            [51 / 110, 1 / 20, 51 / 110, 1 / 44],
        ),  # Its rate is 80.
        (
            ub.SquareCB(FixedModel(), 10),
            [0, 1, 0, 1],
            [0, 1 - MASKED_PROBABILITY, 0, MASKED_PROBABILITY],
        ),
    ],
)
def test_a_rule_plays_and_reports_the_expected_probabilities(rule, mask, expected):
    decisions = sample_decisions(rule, mask and jnp.array(mask, bool))
    np.testing.assert_allclose(
        decisions.probability, np.array(expected)[decisions.action], rtol=1e-5
    )
    counts = np.bincount(decisions.action, minlength=4)
    low, high = stats.binom.interval(1 - 1e-5, 20_000, expected)
    assert ((low <= counts) & (counts <= high)).all()


def test_a_tiny_probability_is_exactly_the_fraction_of_uniforms_that_play_it():
    bound = ub.SquareCB(FixedModel(), 5e5).bind(PROBLEM)
    observation = ub.Observation(round=jnp.int32(16))
    uniforms = (np.arange(2**23, dtype=np.float32) + 0.5) / 2**23
    decisions = kernels.vmap(lambda uniform: bound.act(0.0, observation, uniform)[1])(uniforms)
    frequencies = np.bincount(decisions.action) / 2**23
    np.testing.assert_allclose(decisions.probability, frequencies[decisions.action], rtol=1e-6)
    assert frequencies[[1, 3]].tolist() == [10 / 2**23, 4 / 2**23]  # 1 / 800,004 and 1 / 2,000,004


def test_thompson_plays_an_action_as_often_as_its_draw_is_the_greatest():
    decisions = sample_decisions(
        ub.Thompson(FixedModel(), 0.5), jnp.array([True, True, False, False])
    )
    assert decisions.probability is None
    assert_mean_is(decisions.action == 1, stats.norm.sf(0.2 / (0.5 * math.sqrt(0.26))))


@pytest.mark.parametrize(("reward_range", "expected"), [((-10, 30), 0.75), ((0, math.inf), 20)])
def test_a_model_receives_bounded_rewards_in_the_unit_interval(reward_range, expected):
    bound = ub.UCB(FixedModel()).bind(dataclasses.replace(PROBLEM, reward_range=reward_range))
    observation = ub.Observation(round=jnp.int32(1))
    assert bound.update(0.0, observation, bound.act(0.0, observation, 0.5)[1], 20.0) == expected
    assert bound.model.problem.reward_range[1] == (1 if expected < 1 else math.inf)


def test_a_bound_rule_binds_the_model_that_replace_gives_it():
    changed = ub.UCB().bind(PROBLEM).replace(model=models.Constant())
    assert changed.init(jax.random.key(0)).counts.value.shape == (4,)


def test_a_prediction_of_the_wrong_shape_raises_an_error_that_names_the_model():
    with pytest.raises(
        ub.ContractError, match=r"FixedModel.predict: Prediction.mean .* shape \[4\]"
    ):
        sample_decisions(ub.UCB(FixedModel(means=(0.1, 0.2))))


@pytest.mark.parametrize(
    ("learner", "change", "cause"),
    [
        (ub.LogisticUCB(), {"reward_range": (0, math.inf)}, "LogisticUCB needs bounded rewards"),
        (ub.UCB(models.Logistic()), {"reward_range": (0, math.inf)}, "Logistic needs bounded"),
        (ub.KernelUCB(), {"features": ub.Box.unit(0)}, "KernelUCB needs features"),
        (ub.SharedLinUCB(), {}, "SharedLinUCB needs features for each action"),
        (ub.SquareCB(), {"actions": ub.Box.unit(1)}, "SquareCB needs finitely many actions"),
        (ub.UniversalMixture(), {"actions": ub.Countable()}, "UniversalMixture needs finitely"),
        (ub.UniversalMixture([models.SharedRidge()]), {}, "SharedRidge needs features for each"),
        (ub.UniversalMixture(rescale=False), {"reward_range": (0, math.inf)}, "needs bounded"),
        (ub.UniversalMixture(), {}, "table cannot be sized"),
    ],
)
def test_an_unsuitable_problem_is_rejected_when_binding(learner, change, cause):
    with pytest.raises(ub.UnsuitableProblemError, match=cause):
        learner.bind(dataclasses.replace(PROBLEM, **change))


def compute_disc_means(x):
    is_inside = jnp.linalg.norm(x - 0.5) < 0.4
    return jnp.where(is_inside, jnp.array([0.9, 0.1]), jnp.array([0.1, 0.9]))


@pytest.mark.parametrize(
    "learner",
    [
        ub.KernelUCB(size=32),
        ub.NeighboursUCB(),
        ub.BinnedUCB(0.5),
        pytest.param(ub.NeuralLinear(), marks=pytest.mark.slow),
    ],
    ids=get_class_name,
)
def test_a_nonlinear_learner_learns_a_disc(learner):
    """The best half-plane has a regret above 0.25 per round."""
    env = ub.envs.Contextual(ub.envs.processes.IID(2), compute_disc_means)
    regrets = compute_average_regret(learner, env, 1500, 4)[:, -1]
    assert regrets.mean() + 4 * compute_standard_error(regrets) < 0.2


def test_shared_linucb_learns_a_hundred_actions_in_fewer_rounds_than_there_are_actions():
    env = ub.envs.ActionFeatures([0.6, -0.8], 100, ub.envs.laws.Gaussian(0.1))
    shared, uniform = (
        compute_average_regret(learner, env, 80, 8) for learner in (ub.SharedLinUCB(), ub.Uniform())
    )
    assert shared[:, -1].max() < uniform[:, -1].min() / 5


def test_a_model_without_a_required_method_cannot_be_constructed():
    class IncompleteModel(models.Model):
        def init(self, key):
            return None

    with pytest.raises(TypeError, match=r"IncompleteModel .* 'predict', 'update'"):
        IncompleteModel()
