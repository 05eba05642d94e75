"""`Scripted`."""

import numpy as np

import ubjax as ub
from tests.envs.sampling import sample_rounds
from ubjax.envs import Scripted, laws


def test_every_seed_gets_the_same_contexts_and_means():
    contexts = [[1, 2], [3, 4], [1, 2]]
    means = [[0, 1], [0.5, 0.25], [1, 0]]
    env = Scripted(contexts, means, laws.Exact())
    observation, actual_means, rewards = sample_rounds(env, 3, seed_count=2)
    np.testing.assert_array_equal(observation.features, [contexts] * 2)
    np.testing.assert_array_equal(observation.context_id, [[0, 1, 0]] * 2)
    np.testing.assert_array_equal([actual_means, rewards], [[means] * 2] * 2)
    assert env.problem.features == ub.Box((1, 2), (3, 4))
