"""The digest changes with every edit that a trace could see, or else there is none."""

import functools
import sys
import types

import jax
import pandas as pd
import pytest

import ubjax as ub
from tests import cases
from ubjax.compiler.dependencies import compute_dependency_key, hash_dependencies
from ubjax.loop.seed import advance_seed
from ubjax.offline.rejection_sampling import LoggedRewards, LoggedRows, RejectionSampler

PREAMBLE = """
import dataclasses, functools, os, pathlib, random, time, typing
import jax, jax.numpy as jnp, numpy as np, ubjax as ub
"""
# The cell that defines `act`, and a later cell that changes its result.
EDITS = {
    "global": ("x = 1\ndef act(): return x", "x = 1.0"),
    "shadowed built-in": ("def act(): return max(1, 2)", "max = min"),
    "helper": ("def helper(): return 1\ndef act(): return helper()", "def helper(): return 2"),
    "nested function": ("x = 1\ndef act(): return (lambda: [x for _ in 'a'])()", "x = 2"),
    "default": ("def act(x=[1]): return x[0]", "act.__defaults__[0][0] = 2"),
    "closure": ("act = (lambda x: lambda: x)(1)", "act.__closure__[0].cell_contents = 2"),
    "reloaded code": ("def act(): return 1", "act.__code__ = (lambda: 2).__code__"),
    "function attribute": ("def act(): return act.x\nact.x = 1", "act.x = 2"),
    "array element": ("x = np.zeros(9999)\ndef act(): return x", "x[5000] = 1"),
    "dict order": ("x = dict(a=1, b=2)\ndef act(): return [*x]", "x['a'] = x.pop('a')"),
    "module attribute": ("helpers.x = 1\ndef act(): return helpers.x", "helpers.x = 2"),
    "method": ("class A:\n def f(self): return 1\nact = A()", "A.f = lambda self: 2"),
    "base class": ("class A: x = 1\nclass B(A): pass\nact = B()", "A.x = 2"),
    "property": ("x = 1\nclass A:\n f = property(lambda self: x)\nact = A()", "x = 2"),
    "instance": ("class A: pass\nact = A()", "act.x = 2"),
    "slot": ("class A: __slots__ = ['x']\nact = A()\nact.x = 1", "act.x = 2"),
    "dataclass": ("@dataclasses.dataclass\nclass A: x: int\nact = A(1)", "act.x = 2"),
    "named tuple": ("class A(typing.NamedTuple): x: list\nact = A([1])", "act.x[0] = 2"),
    "state class": ("@ub.state_class\nclass A: x: list\nact = A(x=[1])", "act.x[0] = 2"),
    "class from a call": ("act = type('A', (ub.Uniform,), {'x': 1})", "act.x = 2"),
    "partial": ("x = [1]\nact = functools.partial(jnp.array, x)", "x[0] = 2"),
    "jit": ("x = 1\nact = jax.jit(lambda: x)", "x = 2"),
    "vmap": ("x = 1\nact = jax.vmap(lambda y: x * y)", "x = 2"),
    "custom_jvp": ("x = 1\nact = jax.custom_jvp(lambda y: x * y)", "x = 2"),
    "library function": ("f = jnp.sin\ndef act(): return f(1)", "f = jnp.cos"),
    "ufunc": ("f = jnp.add\ndef act(): return f(1, 2)", "f = jnp.multiply"),
}
UNKNOWN_INPUTS = {
    "NumPy's random state": "def act(): return np.random.normal()",
    "imported sampler": "from numpy.random import normal\ndef act(): return normal()",
    "generator": "rng = np.random.default_rng(0)\ndef act(): return rng.normal()",
    "Python's random state": "def act(): return random.random()",
    "clock": "def act(): return time.time()",
    "environment variable": "def act(): return os.getenv('X')",
    "file": "def act(): return open('x').read()",
    "path": "path = pathlib.Path('x')\ndef act(): return path.read_text()",
    "array file": "def act(): return np.load('x.npy')",
    "JAX array file": "def act(): return jnp.load('x.npy')",
    "table file": "def act(): return ub.envs.Classification.from_file('x.csv')",
    "namespace": "def act(): return globals()['x']",
    "module as a value": "def act(): return getattr(helpers, 'x')",
    "import": "def act():\n import helpers\n return helpers.x",
    "memoised helper": "helper = functools.cache(lambda: 1)\ndef act(): return helper()",
    "iterator": "x = (n for n in range(9))\ndef act(): return next(x)",
    "print": "def act(): print('traced')",
}


def run_cell(source):
    namespace = {"__name__": "__main__", "helpers": types.ModuleType("helpers")}
    exec(PREAMBLE + source, namespace)
    return namespace


@pytest.fixture(params=[hash_dependencies, compute_dependency_key])
def compute_key(request):
    return request.param


@pytest.mark.parametrize(("definition", "edit"), EDITS.values(), ids=EDITS)
def test_an_edit_changes_the_digest(definition, edit, compute_key):
    namespace = run_cell(definition)
    before = compute_key(namespace["act"])
    assert before
    exec("unrelated = 1", namespace)
    assert compute_key(namespace["act"]) == before
    exec(edit, namespace)
    assert compute_key(namespace["act"]) not in (before, None)


@pytest.mark.parametrize("source", UNKNOWN_INPUTS.values(), ids=UNKNOWN_INPUTS)
def test_code_with_an_unknown_input_has_no_digest(source, compute_key):
    assert compute_key(run_cell(source)["act"]) is None


def test_every_built_in_module_has_a_digest():
    modules = [cases.LEARNERS, cases.ENVIRONMENTS]
    assert hash_dependencies((jax.tree.structure(modules), advance_seed))


def test_an_encoded_table_and_a_replay_have_a_digest():
    frame = pd.DataFrame({"x": ["a", "b"] * 5, "label": [0, 1, 1, 1, 0] * 2})
    assert hash_dependencies(jax.tree.structure(ub.envs.Classification.from_frame(frame, "label")))
    assert hash_dependencies((LoggedRewards, LoggedRows, RejectionSampler))


def test_patching_a_constant_of_ubjax_changes_the_digest(monkeypatch, compute_key):
    compute_digest = functools.partial(compute_key, advance_seed)
    before = compute_digest()
    monkeypatch.setattr(sys.modules[advance_seed.__module__], "_ROUNDS_PER_NAN_CHECK", 8)
    assert compute_digest() not in (before, None)


def test_user_code_that_is_patched_into_ubjax_is_followed(monkeypatch, compute_key):
    namespace = run_cell("x = [1]\ndef act(*arguments): return x[0]")
    monkeypatch.setattr(ub.Uniform, "act", namespace["act"])
    before = compute_key(ub.Uniform)
    namespace["x"][0] = 2
    assert compute_key(ub.Uniform) not in (before, None)
