import math

import jax
import numpy as np
import pytest

import ubjax as ub
from tests import kernels
from ubjax.learners.common.feature_scale import FeatureScale


def run_scan(step, dimension, inputs):
    return kernels.jit(lambda inputs: jax.lax.scan(step, FeatureScale.create(dimension), inputs))(
        inputs
    )


def test_a_features_window_is_its_declared_range_only_if_its_values_fill_that():
    rng = np.random.default_rng(0)
    columns = {
        "filled": (rng.random(512), 0, 1),
        "a rare flag": (1.0 * (rng.random(512) < 0.03), 0, 1),
        "constant": (np.full(512, 7.0), 7, 7),
        "a timestamp": (np.arange(512) / 1e4, 0, 1),
        "narrow": (500 + np.arange(512) % 32, 0, 1e6),  # Its deciles are 503 and 528.
    }
    values, low, high = zip(*columns.values(), strict=True)

    def step(scale, row):
        return scale.observe(*row, ub.Box(low, high)), None

    scale, _ = run_scan(step, 5, (np.transpose(values), np.arange(1, 513)))
    np.testing.assert_allclose(
        scale.window.T, [[0, 1], [0, 1], [6.5, 1], [0, 1], [493, 45]], rtol=1e-6
    )
    features = np.array([0.25, 1.25, 7, 0.1, 493 + 45 * 10.25])
    scaled = kernels.jit(FeatureScale.transform)(scale, features)
    np.testing.assert_allclose(
        scaled, [0.25, 1.25, 0.5, 0.1, 1.25 + math.log(1 + math.log(37)) / 4], rtol=1e-6
    )


def test_an_unbounded_timestamps_window_keeps_widening():
    def step(scale, round):
        scale = scale.observe(
            timestamp := 1e6 + round[None].astype(float), round, ub.Box.unbounded(1)
        )
        return scale, scale.transform(timestamp)[0]

    _, positions = run_scan(step, 1, np.arange(1, 50_000))
    assert positions[-1] - positions[25_000] > 0.1  # In its first window that is under 0.02.


@pytest.mark.parametrize(("declared", "width"), [(5000, 5000), (1e12, 4096), (np.inf, 4096)])
def test_a_timestamps_window_reaches_a_declared_bound_only_if_that_is_near(declared, width):
    def step(scale, timestamp):
        return scale.observe(
            timestamp[None].astype(float), timestamp, ub.Box([0], [declared])
        ), None

    scale, _ = run_scan(step, 1, np.arange(1, 2049))
    assert scale.window[1, 0] == pytest.approx(width, rel=0.5)
