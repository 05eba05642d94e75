"""How `Contextual` combines a process, a mechanism and a law."""

import dataclasses
import math

import numpy as np
import pytest
from scipy import stats

import ubjax as ub
from tests.envs.assertions import SAMPLE_SIZE, assert_distribution
from tests.envs.countable import UNATTAINED_SUPREMUM, CountingLearner
from tests.envs.sampling import evaluate, sample_rounds
from ubjax.envs import Bernoulli, Classification, Contextual, Linear, Scripted, laws
from ubjax.envs.mechanisms import ActionFunction, HeavyTailed, Piecewise, RandomBest, Threshold
from ubjax.envs.processes import IID, FiniteSupport, Function, InverseSqrt


@pytest.mark.parametrize(
    ("env", "horizon", "max_contexts", "contexts_repeat"),
    [
        (Bernoulli([0.5]), 100, 1, True),
        (Linear([[1.0]]), 100, 100, False),
        (Contextual(IID(), Threshold()), 100, 100, False),
        (Contextual(FiniteSupport(7), Threshold()), 100, 7, True),
        (Contextual(FiniteSupport(7), Threshold()), 3, 3, True),
        (Contextual(InverseSqrt(), Threshold()), 100, 10, True),
        (Contextual(InverseSqrt(), Threshold()), 101, 11, True),
        (Scripted(None, np.zeros((3, 2))), 3, 1, True),
        (Classification([[0], [1], [0]], [0, 0, 1]), 3, 2, True),
        (Classification([[0], [1], [2]], [0, 0, 1]), 3, 3, False),
        (Classification([[0], [1], [2]], [0, 0, 1], "iid"), 100, 3, True),
        (Classification([[0], [1], [2]], [0, 0, 1], ids=["ann", "bo", "ann"]), 3, 2, True),
    ],
)
def test_the_problem_bounds_the_number_of_contexts(env, horizon, max_contexts, contexts_repeat):
    problem = env.problem_for(horizon)
    assert (problem.max_contexts, problem.contexts_repeat) == (max_contexts, contexts_repeat)


def test_a_function_gives_the_means_and_a_law_the_noise():
    env = Contextual(IID(), lambda x: [x[0], -10 * x[0], 1], laws.Gaussian(0.5))
    observation, (means,), (rewards,) = sample_rounds(env, SAMPLE_SIZE)
    np.testing.assert_allclose(means, observation.features[0] * [1, -10, 0] + [0, 0, 1], rtol=1e-6)
    assert_distribution((rewards - means)[:, 1], stats.norm(0, 0.5))


def test_an_instance_is_the_same_for_all_seeds_but_their_contexts_are_not():
    def sample_best_actions(instance):
        env = Contextual(FiniteSupport(2), RandomBest(1000), instance=instance)
        observation, means, _ = sample_rounds(env, 39, seed_count=3)
        ids = observation.context_id
        assert len(np.unique(ids, axis=0)) == 3
        return set(zip(ids.flat, means.argmax(-1).flat, strict=True))

    zero, one, per_seed = map(sample_best_actions, [0, 1, None])
    assert (len(zero), len(one), len(zero | one), len(per_seed)) == (2, 2, 4, 6)


def test_regret_is_measured_from_a_supremum_that_no_action_attains():
    result = ub.simulate(CountingLearner(), UNATTAINED_SUPREMUM, horizon=30, seeds=1, rounds="all")
    gaps = [1 / math.ceil(math.sqrt(round)) / round for round in range(1, 31)]
    np.testing.assert_allclose(result.regret[0, 0], np.cumsum(gaps), rtol=1e-5)


def test_a_mean_above_the_declared_supremum_stops_the_run():
    with pytest.raises(ub.SimulationError, match=r"round 5: the action's mean is above"):
        ub.simulate(
            CountingLearner(first=96), UNATTAINED_SUPREMUM, horizon=30, seeds=1, rounds="all"
        )


def test_realised_regret_requires_a_best_action():
    with pytest.raises(ValueError, match="realised_regret needs a best action"):
        ub.simulate(
            CountingLearner(), UNATTAINED_SUPREMUM, horizon=3, seeds=1, record="realised_regret"
        )


def test_with_finitely_many_actions_the_supremum_is_the_greatest_mean_despite_best():
    mechanism = ActionFunction(ub.Finite(3), lambda x, action: action / 2, best=lambda x: 0)
    env = Contextual(IID(), mechanism)
    assert evaluate(env, Contextual.supremum, [1]) == 1


def test_the_default_law_follows_the_mechanism_when_that_is_replaced():
    env = Contextual(IID(), HeavyTailed())
    assert dataclasses.replace(env, rewards=RandomBest()).problem.reward_range == (0, 1)


def test_the_fields_of_a_subclass_follow_law_positionally():
    subclass = type("Costly", (Contextual,), {"__annotations__": {"cost": float}, "cost": 0.0})
    assert subclass(IID(), RandomBest(), laws.Bernoulli(), 2.0).cost == 2


def test_a_context_outside_its_declared_space_stops_the_run():
    process = Function(lambda round, key: round / 4, space=ub.Box.unit(1))
    with pytest.raises(ub.SimulationError, match=r"round 5: .* outside the space"):
        ub.simulate(ub.Uniform(), Contextual(process, Piecewise()), horizon=8, seeds=1)
