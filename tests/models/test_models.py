import dataclasses

import numpy as np
import pytest

import ubjax as ub
from tests.models.helpers import PROBLEM, fit, make_history
from tests.reference import models as reference
from ubjax import models

# Until it has more pages than it reads, a search for neighbours is exact.
REFERENCE_CASES = {
    "Constant": (models.Constant(2), reference.Bins(3, 0, 2), 300),
    "Bins": (models.Bins(0.5, depth=5), reference.Bins(3, 5, 0.5), 300),
    "Tree": (models.Tree(5, 2), reference.Tree(3, 5, 2), 300),
    "Ridge": (models.Ridge(0.3), reference.Ridge(3, 2, 0.3), 300),
    "uncompensated Ridge": (models.Ridge(3, compensated=False), reference.Ridge(3, 2, 3), 300),
    "Logistic": (models.Logistic(0.1), reference.Logistic(3, 2, 0.1), 300),
    "Neighbours": (models.Neighbours(4, 0.5, reach=48), reference.Neighbours(3, 4, 0.5, 48), 70),
    "Adaptive": (models.AdaptiveNeighbours(), reference.AdaptiveNeighbours(3, 2, 0.6), 70),
}


@pytest.mark.parametrize("name", REFERENCE_CASES)
def test_a_model_matches_its_reference_in_any_units(name):
    model, reference_model, round_count = REFERENCE_CASES[name]
    x, actions, rewards, _ = make_history(round_count)
    weights = np.random.default_rng(1).uniform(0.7, 1.6, round_count)
    box = ub.Box([-3, 0], [5, 1000])
    bound = model.bind(dataclasses.replace(PROBLEM, features=box))
    _, predictions = fit(bound, box.unit_cube.from_unit(x), actions, rewards, weights)
    expected = []
    for row in zip(x, actions, rewards, weights, strict=True):
        expected.append(reference_model.predict(row[0]))
        reference_model.learn(*row)
    np.testing.assert_allclose(predictions, np.swapaxes(expected, 0, 1), rtol=3e-4, atol=1e-5)
