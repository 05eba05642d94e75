"""Dense square roots of earlier formats become triangular panels of the same covariance."""

import numpy as np
import pytest

import ubjax as ub
from tests.paths import STORED
from ubjax.numerics.panels import pad_columns
from ubjax.storage.migrations import migrate

# Those that the stored `PerContext(LinUCB())` played, with the context ids 0 and 1 in turn.
ACTIONS = np.array(list("101101001010111101101100010000110110101100011001011010100111"), int)


@pytest.mark.slow
def test_regressions_in_the_rows_of_a_table_continue_exactly():
    rng = np.random.default_rng(0)
    features, rewards = rng.normal(size=(60, 33)), rng.normal(size=60)
    agent = ub.Agent.load(STORED / "agent-1-wide.npz")
    for context_id in range(2):
        example, query = rng.normal(size=(2, 33))
        action = agent.act(example, context_id=context_id)
        agent.update(5.0)
        is_used = (action == ACTIONS) & (np.arange(60) % 2 == context_id)
        inputs, targets = np.vstack([features[is_used], example]), [*rewards[is_used], 5]
        expected = query @ np.linalg.solve(np.eye(33) + inputs.T @ inputs, inputs.T @ targets)
        actual = agent.predict_rewards(query, context_id=context_id)[action]
        assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("has_arrays", [True, False])
def test_each_seed_of_a_checkpoint_keeps_its_covariance(has_arrays):
    roots = np.random.default_rng(0).normal(size=(3, 2, 36, 36)).astype(np.float32)
    weights = ".weights.value: float32[2, 36]"
    layout = [".roots.value: float32[2, 36, 36]", weights]
    arrays = {"state0": roots, "state1": roots[..., 0]} if has_arrays else {}
    header = {"kind": "checkpoint", "format_version": 4, "layout": layout}
    header, arrays = migrate(header, arrays, 5)
    panels = [".roots[0].value: float32[2, 20, 20]", ".roots[1].value: float32[2, 36, 16]"]
    assert header["layout"] == [*panels, weights]
    assert len(arrays) == 3 * has_arrays
    if has_arrays:
        upper = np.concatenate([pad_columns(arrays["state0"].mT, 36).mT, arrays["state1"]], -1)
        np.testing.assert_allclose(upper @ upper.mT, roots @ roots.mT, atol=1e-4)
        np.testing.assert_array_equal(arrays["state2"], roots[..., 0])
