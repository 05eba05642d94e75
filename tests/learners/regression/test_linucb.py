import pytest

import ubjax as ub
from tests.harness import play
from tests.learners.helpers import (
    UNBOUNDED,
    assert_plays_max_score,
    draw_large,
    draw_mixed_scales,
    draw_nearly_collinear,
    draw_normal,
    make_linear_data,
)
from tests.reference import classic


@pytest.mark.parametrize(
    ("draw_features", "dimension", "alpha", "ridge"),
    [
        (draw_normal, 1, 1.0, 1.0),
        (draw_normal, 7, 1.0, 1.0),
        (draw_normal, 7, 2.5, 0.05),
        (draw_normal, 17, 0.3, 10.0),
        (draw_large, 7, 1.0, 1.0),
        (draw_mixed_scales, 7, 1.0, 1.0),
        (draw_nearly_collinear, 7, 1.0, 1.0),
    ],
)
def test_linucb_matches_the_reference(draw_features, dimension, alpha, ridge):
    features, rewards = make_linear_data(draw_features, 1000, dimension, 3)
    problem = ub.Problem(ub.Finite(3), ub.Box.unbounded(dimension), UNBOUNDED)
    actions = play(ub.LinUCB(alpha, ridge).bind(problem), rewards, features=features)["action"]
    reference = classic.LinUCB(3, dimension, alpha, ridge)
    assert_plays_max_score(reference, actions, features, rewards, 1e-4)
