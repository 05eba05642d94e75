"""JAX caches a NumPy array in the precision of its first trace, while that trace is alive."""

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.cases import ENVIRONMENT_OVERRIDES, ENVIRONMENTS, LEARNERS, RECURRING_USERS
from tests.slow_cases import mark_slow_names_except
from ubjax.loop.round import States, declare_noise, run_round

CASES = {
    name: (learner, ENVIRONMENT_OVERRIDES.get(name, RECURRING_USERS))
    for name, learner in LEARNERS.items()
}
CASES |= {f"Uniform on {name}": (ub.Uniform(), env) for name, env in ENVIRONMENTS.items()}
del CASES[
    "Uniform on FullFeedback"
]  # Its actions are a box, which the case of `Discretised` covers.


def trace_round(learner, env):
    def play_round(learner, env, key):
        states = States(learner.init(key), env.init(key))
        noise = ub.draw(declare_noise(learner, env), key, np.int32(1))
        return states, run_round(learner, env, states, np.int32(1), noise)

    return jax.make_jaxpr(play_round)(learner, env, jax.random.key(0))


@pytest.mark.parametrize(
    "name", mark_slow_names_except(CASES, "Exp3", "UniversalMixture", "Uniform on Linear")
)
def test_each_precision_has_its_own_constants(name):
    learner, env = CASES[name]
    learner = learner.bind(env.problem_for(100))
    traces = {}
    for is_x64 in (True, False):
        with jax.enable_x64(is_x64):
            traces[is_x64] = trace_round(learner, env)
    assert "float32" not in str(traces[True].out_avals)
    assert "f64[" not in str(traces[False])
