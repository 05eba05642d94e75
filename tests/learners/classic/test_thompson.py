from scipy import integrate, stats

import ubjax as ub
from tests.harness import assert_mean_is
from tests.learners.helpers import sample_next_actions


def test_thompson_plays_an_arm_as_often_as_its_posterior_is_best():
    """The reward 0 is a quarter of the way up its range, so it is a success one time in four."""
    problem = ub.Problem(ub.Finite(2), ub.Box.unit(2), reward_range=(-1, 3))
    history = [(0, 3.0), (0, 3.0), (0, -1.0), (1, 3.0), (1, 0.0)]
    actions = sample_next_actions(ub.ThompsonBeta(alpha=0.5, beta=2).bind(problem), history)

    def compute_win_probability(alpha, beta):
        return integrate.quad(
            lambda x: stats.beta.pdf(x, alpha, beta) * stats.beta.cdf(x, 2.5, 3), 0, 1
        )[0]

    assert_mean_is(
        actions, compute_win_probability(2.5, 2) / 4 + compute_win_probability(1.5, 3) * 3 / 4
    )
