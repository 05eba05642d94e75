"""An invalid argument to an environment raises an error that names it."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests.core.stubs import HALVES, ROWS
from ubjax.envs import (
    Bernoulli,
    Classification,
    Contextual,
    Gaussian,
    Linear,
    Scripted,
    impossible,
    mechanisms,
    processes,
)
from ubjax.envs.processes import IID, FiniteSupport

INVALID_VALUES = {
    r"means must lie in \[0, 1\], got 1.5 at index \[1\]": lambda: Bernoulli([0.5, 1.5]),
    r"means must lie in \[0, 1\], got -0.1": lambda: Bernoulli([-0.1]),
    r"means must be finite.*got nan": lambda: Gaussian([0, math.nan]),
    r"means must be finite in float32.*got 1e\+39": lambda: Gaussian([1e39]),
    r"means must be a non-empty array": lambda: Bernoulli([]),
    r"noise must be finite and at least 0": lambda: Gaussian([0], noise=-1),
    r"weights .* shape \[actions, features\], got shape \[2\]": lambda: Linear([1, 2]),
    r"weights must be a rectangular array": lambda: Linear([[1, 2], [3]]),
    r"Scripted: means must lie in \[0, 1\], got 2 at index \[1, 0\]": lambda: Scripted(ROWS, ROWS),
    r"contexts has 2 and means has 3": lambda: Scripted(ROWS[:2], HALVES),
    r"means has 3 and ids has 1": lambda: Scripted(ROWS, HALVES, ids=["a"]),
    r"contexts must be finite.*got inf": lambda: Scripted(ROWS + math.inf, HALVES),
    r"features .* NaN, got nan at index \[1, 0\]": lambda: Classification(
        [[0], [math.nan]], [0, 1]
    ),
    r"features must be a rectangular array of numbers": lambda: Classification([["red"]], [0]),
    r"features has 3 and labels has 2": lambda: Classification(ROWS, [0, 1]),
    r"labels has a missing value at index 1": lambda: Classification(ROWS, ["a", None, "b"]),
    r"labels must have shape \[rows\]": lambda: Classification(ROWS, ROWS),
    r"order must be one of shuffle, given, iid": lambda: Classification(ROWS, [0] * 3, "random"),
    r"weights must be 3 numbers": lambda: FiniteSupport(3, [1, 1]),
    r"weights .* not all zero": lambda: FiniteSupport(2, [0, 0]),
    r"weights must lie in \[0, inf\]": lambda: FiniteSupport(2, [2, -1]),
    r"dimension must be from 1": lambda: IID(0),
    r"each row must sum to 1, got 1.1 at index \[0\]": lambda: processes.Markov([[1, 0.1], [1, 0]]),
    r"transitions must have shape \[3, 3\]": lambda: processes.Markov(np.eye(2), ROWS),
    r"stay must be .* below 1": lambda: processes.Sticky(1),
    r"correlation must be .* above -1": lambda: processes.Autoregressive(-1),
    r"exponent must be .* at least 1.01": lambda: processes.Zipf(1),
    r"boxes must be bounded": lambda: processes.CovariateShift([ub.Box.unbounded(1)]),
    r"a number or a vector, got shape \[3, 2\]": lambda: processes.Function(lambda *_: ROWS),
    r"space has 2 dimensions, but a context has 1": lambda: processes.Function(
        lambda round, key: round, ub.Box.unit(2)
    ),
    r"horizon must be from 1 to 100,000,000": lambda: IID().sample(0),
    r"Smooth needs features": lambda: Contextual(processes.Zipf(2, 0), mechanisms.Smooth()),
    r"shape must be finite and above 1": lambda: mechanisms.HeavyTailed(shape=1),
    r"high must be .* at least 0.2": lambda: mechanisms.Peak(ub.Countable(), high=0.1),
    r"needles needs infinitely many actions": lambda: impossible.needles(ub.Finite(9)),
    r"more than one action, got Finite": lambda: impossible.random_labels(ub.Finite(1)),
    r"more than one action, got Box": lambda: impossible.needle_in_continuum(ub.Box([1], [1])),
}
INVALID_TYPES = {
    r"process must be an instance of Process.*write IID\(\)": lambda: Contextual(IID, jnp.sin),
    r"rewards must be an instance of Mechanism": lambda: Contextual(IID(), [0.5, 0.5]),
    r"process must be an instance of Process, got array": lambda: impossible.random_labels(
        process=ROWS
    ),
    r"actions must be an instance of Box": lambda: impossible.needle_in_continuum(ub.Countable()),
    r"exactly one of best= and greatest=": lambda: mechanisms.ActionFunction(ub.Countable(), max),
}


@pytest.mark.parametrize("message", [*INVALID_VALUES, *INVALID_TYPES])
def test_an_invalid_argument_is_rejected_on_construction(message):
    with pytest.raises(ValueError if message in INVALID_VALUES else TypeError, match=message):
        (INVALID_VALUES | INVALID_TYPES)[message]()
