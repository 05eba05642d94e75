"""Each setting of a sweep is a run, with an index in the result."""

import json

import numpy as np
import pytest

import ubjax as ub
from tests.engine.sweeps import MARKUP_NAME, OPTIONS, make_arms, simulate_sweeps
from ubjax.engine.grid import Grid


def test_each_setting_is_the_run_that_it_would_be_alone():
    swept = simulate_sweeps()
    assert swept.regret.dims == ("learner", "high", "exploration", "seed", "round")
    assert swept.exploration.values.tolist() == [0.1, 0.5, 2]
    for name, exploration, high in [("ucb", 2, 0.4), ("ucb", 0.1, 0.9), ("other", 0.5, 0.9)]:
        expected = ub.simulate(ub.UCB1(exploration), make_arms(high), record="action", **OPTIONS)
        part = swept.sel(learner=name, exploration=exploration, high=high)
        np.testing.assert_array_equal(part.to_dataarray(), expected.to_dataarray()[:, 0])
    assert swept.regret.sel(learner="ucb", exploration=0.5).isnull().all()
    assert not swept.regret.sel(learner=MARKUP_NAME).diff("exploration").any()
    assert json.loads(swept.learners)["ucb"]["exploration"]["sweep"] == [2, 0.1]


def test_numbers_are_one_compilation_and_shapes_one_each(compilations):
    class Counting(ub.UCB1):
        def init(self, key):
            traces.append(key)
            return super().init(key)

    traces = []
    env = ub.envs.Bernoulli(ub.Sweep({"easy": [0, 1], "hard": [0.4, 0.5], "wide": [0, 0, 1]}))
    result = ub.simulate(Counting(ub.Sweep(np.linspace(0.1, 2, 10))), env, **OPTIONS)
    assert result.means.values.tolist() == ["easy", "hard", "wide"]
    assert len(compilations) == 4  # to start and to advance, for each shape
    assert len(traces) == 2


def test_one_sweep_in_two_fields_is_one_dimension():
    size = ub.Sweep([0, 2], name="size")
    result = ub.simulate(ub.UCB1(size), ub.envs.Bernoulli([0.2, ub.Sweep([0.4])]), **OPTIONS)
    assert set(result.dims) == {"learner", "size", "means_1", "seed", "round"}
    grid = Grid({"a": ub.UCB1(size)}, ub.envs.Gaussian([0, 1], size))
    assert [(point.learner.exploration, point.env.noise) for point in grid.iterate_points()] == [
        (0, 0),
        (2, 2),
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ub.UCB1(ub.Sweep([1, -1])), "exploration must be finite and at least 0, got -1"),
        (lambda: ub.UCB1(ub.Sweep([1, 1.0])), "all differ"),
        (lambda: ub.UCB1(ub.Sweep([])), "one or more"),
        (lambda: ub.UCB1(ub.Sweep([1], name="seed")), "already uses the name 'seed'"),
        (lambda: ub.D3RB([ub.UCB1(ub.Sweep([1])), ub.UCB1(ub.Sweep([2]))]), "two different sweeps"),
        (lambda: ub.Exp3IX(*(ub.Sweep(range(1, 1000)) for _ in "ab")), "settings to run"),
    ],
)
def test_a_bad_sweep_is_rejected(make, message):
    with pytest.raises(ValueError, match=message):
        ub.simulate(make(), make_arms(0.4), **OPTIONS)


def test_whole_learners_and_environments_can_be_swept(tmp_path):
    learners = {"ucb": ub.Sweep({"low": ub.UCB1(0.1), "high": ub.UCB1(2)})}
    result = ub.simulate(learners, ub.Sweep([make_arms(0.4), make_arms(0.9)]), **OPTIONS)
    ub.save(result, tmp_path / "result.nc")
    assert ub.load(tmp_path / "result.nc").regret.dims[1:3] == ("env", "variant")
