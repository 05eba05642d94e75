"""Every rule and decomposition gives XLA's results."""

import functools

import hypothesis
import jax
import pytest

from tests.compiler.cases import CASES
from tests.compiler.harness import compile_comparison, make_program
from tests.slow_cases import mark_slow_names_except
from ubjax.compiler import graph
from ubjax.compiler.decompositions import DECOMPOSITIONS
from ubjax.compiler.math import FUNCTIONS
from ubjax.compiler.passes import walk_nodes
from ubjax.compiler.rules import ELEMENTWISE_RULES, RULES

# The last case of each module runs by default.
DEFAULT_CASES = {name.partition("-")[0]: name for name in CASES}.values()


@pytest.mark.parametrize("name", mark_slow_names_except(CASES, *DEFAULT_CASES))
def test_case_matches_xla(name):
    case = CASES[name]
    with case.configure_jax():
        compare = compile_comparison(case.function, *case.make_examples(), **case.tolerance)

        # Shrinking the seed of a generator would not simplify an example.
        @hypothesis.settings(max_examples=8, phases=[hypothesis.Phase.generate])
        @hypothesis.seed(0)
        @hypothesis.given(case.make_strategy())
        def compare_examples(inputs):
            compare(*inputs)

        compare_examples()


@pytest.mark.slow
@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="Some primitives do not exist yet.")
def test_cases_use_every_rule_and_decomposition(monkeypatch):
    decomposed, lowered = set(), set()

    def record_decomposition(trace, equation):
        if replacement := trace(equation):
            decomposed.add(equation.primitive.name)
        return replacement

    recorder = functools.partial(record_decomposition, graph.trace_decomposition)
    monkeypatch.setattr(graph, "trace_decomposition", recorder)
    for case in CASES.values():
        with case.configure_jax():
            program = make_program(case.function, *case.make_examples())
            lowered |= {node.name for node in walk_nodes(program.graph)}
    assert DECOMPOSITIONS.keys() - decomposed == set()
    assert (RULES.keys() | ELEMENTWISE_RULES.keys()) - FUNCTIONS.keys() - lowered == set()
