"""Public docstrings name every parameter, and their examples run."""

import doctest
import importlib
import inspect
import re

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.paths import ROOT

NAMESPACES = (
    "ubjax",
    *(f"ubjax.{name}" for name in ("bounds", "envs", "models", "nests", "plot", "testing")),
    *(f"ubjax.envs.{name}" for name in ("impossible", "laws", "mechanisms", "processes")),
)
MODULES_WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in (ROOT / "ubjax").rglob("*.py")
    if ">>>" in path.read_text("utf-8")
)


def list_public_callables():
    for namespace in NAMESPACES:
        module = ub
        for attribute in namespace.split(".")[1:]:
            module = getattr(module, attribute)
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield pytest.param(value, id=f"{value.__module__}.{name}")


@pytest.mark.parametrize("value", list(list_public_callables()))
def test_a_docstring_gives_the_parameters_and_the_result(value):
    assert value.__doc__
    if inspect.isclass(value) and issubclass(value, Exception):
        return
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^ +([\w*, ]+):", value.__doc__))))
    assert inspect.signature(value).parameters.keys() - {"arguments", "fields"} <= documented
    if inspect.isfunction(value) and value.__annotations__["return"] is not None:
        assert "Returns:" in value.__doc__


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_run(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(
        importlib.import_module(module_name),
        extraglobs={"ub": ub, "jax": jax, "jnp": jax.numpy, "np": np},
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
    )
    assert results.attempted
    assert not results.failed
