"""The universal rule in a box of actions: Theorem 7.6."""

import math

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.harness import assert_same_decisions, compute_proximity_reward, play
from tests.reference import classic, universal
from tests.slow_cases import mark_slow_except

HORIZON = 3000
INTERVAL = ub.Box.unit(1)
RECTANGLE = ub.Box([0, -1], [1, 1])
PRESET = {"warmup_exponent": 4, "penalty": 0.1, "net_budget": 8}
# The box, the settings, the sizes of the nets in categories 0 to 5, and a margin for float32.
CASES = {
    "published": (INTERVAL, {}, [1, 1, 2, 2, 2, 2], 0),
    "preset": (INTERVAL, PRESET, [4, 4, 4, 4, 4, 8], 0),
    "published in two dimensions": (RECTANGLE, {}, [1] * 6, 0),
    "preset in two dimensions, float32": (RECTANGLE, PRESET, [4] * 6, 0.002),
    "near ties in two dimensions": (
        RECTANGLE,
        {"warmup_exponent": 1, "penalty": 0.03, "exploration_exponent": 0.05, "net_budget": 30},
        [4, 4, 4, 16, 16, 16],
        0,
    ),
}


@pytest.mark.parametrize(
    ("box", "settings", "sizes", "margin"), mark_slow_except(CASES, "near ties in two dimensions")
)
def test_every_decision_on_nets_matches_the_reference(box, settings, sizes, margin):
    generator = np.random.default_rng(0)
    ids = generator.zipf(1.5, HORIZON) % 500
    contexts = generator.random((500, 1), np.float32)[ids]
    best = generator.uniform(box.low, box.high, (500, box.dimension))[ids]
    rows = np.column_stack([generator.uniform(0.6, 1, HORIZON), best])

    reference = universal.UniversalRuleOnNets(box, **settings)
    samplers = classic.Sampler(1, margin), classic.Sampler(2, margin)
    decisions, uniforms = [], []
    for context, row in zip(contexts.tolist(), rows, strict=True):
        decision, learn = reference.act(tuple(context), *samplers)
        learn(compute_proximity_reward(row, decision["action"]))
        reference.end_round()
        decisions.append(decision)
        uniforms.append([sampler.uniform for sampler in samplers])
    expected = {field: [decision[field] for decision in decisions] for field in decisions[0]}
    assert [len(reference.get_net(p)) for p in sorted(set(expected["category"]))] == sizes
    if settings:
        assert {strategy for p, strategy in reference.selections if p > 0} == {0, 1}

    problem = ub.Problem(box, ub.Box.unit(1), max_contexts=500, max_rounds=HORIZON)
    with jax.enable_x64(margin == 0):
        rule = ub.UniversalRule(**settings).bind(problem)
        noise = tuple(np.transpose(uniforms))
        actual = play(rule, rows, pay=compute_proximity_reward, features=contexts, noise=noise)
    assert_same_decisions(actual, expected)


def build_nets(rule, box, max_rounds=None):
    return rule.bind(ub.Problem(box, max_contexts=1, max_rounds=max_rounds)).nets


@pytest.mark.parametrize(
    ("rule", "first_categories"),
    [(ub.UniversalRule(), {1: 0, 2: 2, 4: 10}), (ub.UniversalRule.preset(), {4: 0, 8: 5, 16: 10})],
    ids=["published", "preset"],
)
def test_the_nets_grow_in_the_documented_categories(rule, first_categories):
    sizes = build_nets(rule, INTERVAL).sizes.tolist()
    assert {size: sizes.index(size) for size in sizes} == first_categories


@pytest.mark.parametrize("budget", [0, 1, 8, 100])
@pytest.mark.parametrize("box", [INTERVAL, RECTANGLE, ub.Box.unit(3)])
def test_every_category_that_a_run_can_reach_has_the_finest_net_in_budget(box, budget):
    """Category p needs 4^p rounds, so the shortest run that reaches it is the boundary case."""
    for max_rounds in [*(4**p for p in range(16)), 2 * 10**9, None]:
        nets = build_nets(ub.UniversalRule(net_budget=budget), box, max_rounds)
        for p in range(universal.floor_log(max_rounds or 2 * 10**9, 4) + 1):
            expected = universal.find_finest_net(box, budget * 2 ** (p / 4))
            assert nets.sizes[p] == len(expected) <= nets.max_size
            assert nets.points[p, : len(expected)].tolist() == expected


def test_the_penalty_scale_uses_the_size_of_each_categorys_net():
    sizes = [4] * 5 + [8] * 5 + [16] * 6
    expected = [math.sqrt(n * math.log(n)) / 2 ** (p / 4) for p, n in enumerate(sizes)]
    np.testing.assert_allclose(
        build_nets(ub.UniversalRule.preset(), INTERVAL).penalty_scales, expected, 1e-6
    )


def test_a_box_of_2000_dimensions_gets_a_net_of_one_point():
    assert set(build_nets(ub.UniversalRule(net_budget=10_000), ub.Box.unit(2000)).sizes) == {1}
