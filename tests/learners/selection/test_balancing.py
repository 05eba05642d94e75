import jax
import numpy as np
import pytest

import ubjax as ub
from tests.harness import play
from tests.learners.selection.fixed_actions import LEARNERS, PROBLEM, REWARDS, UNIT_REWARDS
from tests.reference import baseline_selectors
from tests.reference.feedback_queue import FeedbackQueue


@pytest.mark.parametrize("delay", [0, 4])
@pytest.mark.parametrize("selector_type", [ub.D3RB, ub.ED2RB])
def test_every_decision_matches_the_reference(selector_type, delay):
    settings = {"least_coefficient": 0.13, "width_factor": 0.05, "delta": 0.1}
    reference = baseline_selectors.Balancing(3, selector_type is ub.D3RB, **settings)
    queue = FeedbackQueue(delay)
    rows = []
    for rewards in UNIT_REWARDS:
        index = reference.choose_learner()
        queue.submit(reference.learn, index, rewards[index])
        rows.append((index, list(reference.plays), list(reference.coefficients)))
    followed, plays, coefficients = zip(*rows, strict=True)
    assert reference.coefficients[0] > 8 * reference.coefficients[1]

    with jax.enable_x64():
        actual = play(selector_type(LEARNERS, **settings).bind(PROBLEM), REWARDS, delay=delay)
    np.testing.assert_array_equal(actual["action"], followed)
    np.testing.assert_array_equal(actual["plays"], plays)
    np.testing.assert_allclose(actual["coefficients"], coefficients, rtol=1e-9)
    np.testing.assert_array_equal(actual["probability"], 1)
