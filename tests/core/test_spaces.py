import itertools
import math

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.reference import dense

SPACES = {
    "finite": ub.Finite(3),
    "countable": ub.Countable(),
    "interval": ub.Box.unit(1),
    "box": ub.Box([-1, 2, 0], [3, 2.5, 10]),
    "plane": ub.Box.unbounded(2),
    "half-lines": ub.Box([5, -math.inf, 0], [math.inf, -2, 1]),
}


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_a_dense_sequence_matches_the_reference_up_to_the_largest_index(space):
    large_indices = [*np.geomspace(300, 2**31 - 2, 60).astype(int).tolist(), 2**31 - 2, 2**31 - 1]
    first_points = list(itertools.islice(dense.generate_points(space), 300))
    expected = first_points + [dense.get_point(space, index) for index in large_indices]
    np.testing.assert_allclose(space.sequence([*range(300), *large_indices]), expected, rtol=1e-14)


def test_the_sequences_start_as_documented():
    eighths = 8 * ub.Box.unit(1).sequence(range(7))[:, 0]
    assert eighths.tolist() == [4, 2, 6, 1, 5, 3, 7]
    line = ub.Box.unbounded(1).sequence(range(7))[:, 0]
    np.testing.assert_allclose(line, [0, -1, 1, -3, 1 / 3, -1 / 3, 3])


def test_only_finite_sets_and_boxes_with_finite_corners_are_totally_bounded():
    bounded = {name for name, space in SPACES.items() if space.totally_bounded}
    assert bounded == {"finite", "interval", "box"}


@pytest.mark.parametrize("level", [1, 2, 3, 4])
@pytest.mark.parametrize("box", [ub.Box.unit(1), ub.Box([-1, 2], [3, 2.5]), ub.Box.unit(3)])
def test_a_net_covers_at_exactly_its_radius_with_the_fewest_points(box, level):
    """The furthest points lie on the grid of that radius, and all of it is exact in floats."""
    net = (box.net(level) - box.low) / np.subtract(box.high, box.low)
    radius = 2.0**-level
    grid = np.array(list(itertools.product(np.linspace(0, 1, 2**level + 1), repeat=box.dimension)))
    assert abs(grid[:, None] - net).max(2).min(1).max() == radius
    # Balls of that radius cannot fill a volume of 1 if there are any fewer.
    assert len(net) * (2 * radius) ** box.dimension == 1
    assert box.net(level).tolist() == dense.build_net(box, level)


@pytest.mark.parametrize(
    ("box", "level", "message"),
    [
        (ub.Box([0], [math.inf]), 1, "not totally bounded"),
        (ub.Box.unit(1), 0, "level must be from 1"),
        (ub.Box.unit(1), 26, "level must be from 1 to 25"),
        (ub.Box.unit(25), 2, "at most 16,777,216 points"),
    ],
)
def test_a_net_that_cannot_be_built_is_rejected(box, level, message):
    with pytest.raises(ValueError, match=message):
        box.net(level)


def test_rounding_never_takes_a_position_outside_its_box():
    box = ub.Box([10.1], [10.7])
    edges = np.float32([[2**-24], [1 - 2**-24]])
    assert jax.vmap(box.contains)(jax.vmap(box.at)(edges)).all()
