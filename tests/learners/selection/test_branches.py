"""A selector computes only the learners that a round needs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from ubjax.compiler.graph import build_graph
from ubjax.compiler.passes import optimize_graph
from ubjax.compiler.schedule import estimate_costs
from ubjax.learners.selection.branches import act_if

PROBLEM = ub.Problem(ub.Finite(3))


def estimate_round_cost(learner, problem=PROBLEM):
    """The compiler's count of one seed's instructions, which weights each branch by its share."""
    learner = learner.bind(problem)
    observation = ub.Observation(round=np.int32(1))

    def run_round(state, key):
        noise = ub.draw(learner.noise, key)
        state, decision = learner.act(state, observation, noise)
        return learner.update(state, observation, decision, decision.action / 2)

    key = jax.random.key(0)
    arguments = jax.eval_shape(lambda: (learner.init(key), key))
    graph = build_graph(jax.make_jaxpr(run_round)(*arguments))
    optimize_graph(graph, 0)
    return estimate_costs(graph)[1]


@pytest.mark.parametrize("selector_type", [ub.D3RB, pytest.param(ub.Arbe, marks=pytest.mark.slow)])
def test_a_selector_of_four_learners_costs_about_as_much_as_one(selector_type):
    learner = ub.Exp4(experts=lambda index, observation: index % 3, num_experts=4096)
    ratio = estimate_round_cost(selector_type([learner] * 4)) / estimate_round_cost(learner)
    assert 0.9 < ratio < 1.5


def test_a_selector_draws_only_the_noise_of_the_followed_learner():
    learner, problem = ub.GaussianThompson(), ub.Problem(ub.Finite(1024))
    selector_cost = estimate_round_cost(ub.D3RB([learner] * 3), problem)
    assert 0.9 < selector_cost / estimate_round_cost(learner, problem) < 1.5


def test_under_vmap_only_the_seeds_that_need_a_method_see_its_results():
    def run_seed(is_needed, state):
        return act_if(is_needed, 0.5, lambda state: (state + 1, 10 * state), state)

    states, outputs = jax.jit(jax.vmap(run_seed))(jnp.array([True, False]), jnp.array([1, 2]))
    assert (states.tolist(), outputs.tolist()) == ([2, 2], [10, 0])


@pytest.mark.parametrize("method", ["propose", "learn"])
def test_a_subclass_that_overrides_a_method_does_not_inherit_skip_round(method):
    subclass = type("Modified", (ub.Exp4,), {method: lambda *arguments: None})
    assert subclass().skip_round(None) is None
