"""An invalid argument to `simulate` raises an error that names it."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests.core.stubs import (
    HALVES,
    ROWS,
    ConstantRewards,
    FirstAction,
    assert_rejected,
    make_observe,
    make_variant,
)
from ubjax.envs import (
    Classification,
    Contextual,
    Scripted,
)
from ubjax.envs.processes import IID


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (ValueError, "horizon must be from 1 to 2,000,000,000", {"horizon": 2_000_000_001}),
        (ValueError, "horizon must be from 1", {"horizon": 0}),
        (TypeError, "horizon must be an integer", {"horizon": 2.5}),
        (TypeError, "horizon must be an integer", {"horizon": math.inf}),
        (ValueError, "seeds must be from 1", {"seeds": 0}),
        (ValueError, "seeds must be from 0", {"seeds": [2**32]}),
        (ValueError, "4 is repeated", {"seeds": [4, 1, 4]}),
        (ValueError, "seed must be at least 0", {"seed": -1}),
        (ValueError, "rounds must be from 1 to 3", {"rounds": [4]}),
        (ValueError, "rounds must be one of all", {"rounds": "every"}),
        (ValueError, "batch_size must be from 1", {"batch_size": 0}),
        (ValueError, "cannot record 'regrets': this run offers action", {"record": "regrets"}),
        (ValueError, "two learners are named 'Exp3'", {"learners": [ub.Exp3(), ub.Exp3(2)]}),
        (ValueError, "no learners", {"learners": []}),
        (TypeError, r"write Exp3\(\)", {"learners": ub.Exp3}),
        (TypeError, "env must be an instance of Environment", {"env": [0.5, 0.5]}),
        (ValueError, "the script has 3 rounds", {"env": Scripted(ROWS, HALVES), "horizon": 4}),
        (ValueError, "one pass has 2 rows", {"env": Classification(ROWS[:2], [0, 1])}),
        (ValueError, "one mean per action", {"env": Contextual(IID(), jnp.sum)}),
    ],
)
def test_an_invalid_argument_to_simulate_is_rejected(error, message, arguments):
    assert_rejected(error, message, **arguments)


def test_an_error_in_the_last_learner_is_found_before_the_first_runs():
    assert_rejected(ub.UnsuitableProblemError, "LinUCB", [FirstAction(), ub.LinUCB()])


def test_a_state_too_large_for_memory_is_rejected():
    learner = make_variant(FirstAction, init=lambda self, key: jnp.zeros((2**25, 2**25)))
    assert_rejected(MemoryError, "'Broken' would need .* GiB", learner)


def test_a_result_too_large_for_memory_is_rejected():
    options = {"horizon": 10**6, "seeds": 10**7, "rounds": "all"}
    assert_rejected(MemoryError, "the result would need .* fewer seeds", **options)


@pytest.mark.parametrize("name", ["regret", "action", "round", "evictions"])
def test_a_diagnostic_cannot_take_a_name_that_results_use(name):
    learner = make_variant(FirstAction, diagnostics=lambda *_: {name: 0})
    assert_rejected(ValueError, f"cannot be named '{name}'", learner, record=name)


def test_a_function_in_a_traced_field_is_rejected():
    class FunctionField(FirstAction):
        policy: object

    assert_rejected(
        TypeError, r"FunctionField.policy is a function.*static\(\)", FunctionField(lambda x: 0)
    )


def test_integers_that_jax_would_wrap_around_are_rejected():
    class Customers(ConstantRewards):
        ids: np.ndarray

    assert_rejected(
        ValueError, "Customers.ids must fit in int32", env=Customers(np.array([7, 7 + 2**32]))
    )


def test_hindsight_regret_is_rejected_where_a_fixed_action_may_be_unavailable():
    problem = ub.Problem(ub.Finite(2), masked=True)
    env = make_variant(
        ConstantRewards, problem=problem, observe=make_observe(mask=jnp.ones(2, bool))
    )
    assert_rejected(
        ValueError,
        "no default comparators if the actions are masked",
        env=env,
        record="hindsight_regret",
    )


def test_a_traced_field_used_as_a_shape_is_explained():
    class TracedWidth(ub.Uniform):
        width: int = 4

        def init(self, key):
            return jnp.zeros(self.width)

    with pytest.raises(TypeError, match=r"ubjax\.static\(\)"):
        ub.simulate(TracedWidth(), ub.envs.Bernoulli([0.5]), horizon=1)
