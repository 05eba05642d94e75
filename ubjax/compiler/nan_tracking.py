"""Finds the values that depend on an `argmax` or `argmin` over a NaN.

Those primitives return the NaN's index, which is a valid integer, so no later check can detect it.
This interpreter evaluates a jaxpr and carries a taint flag beside each value. A flag starts at such
a primitive, and is dropped where a `where`, a `cond` or a factor of zero discards the value.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core, source_info_util

from ubjax.compiler.graph import CALLS, trace_decomposition

_ARG_EXTREMES = {"argmax", "argmin"}
# Each output element is a copy of an element of the first operand. Any other operand is an index.
_COPYING = {"broadcast_in_dim", "dynamic_slice", "gather", "reshape", "slice", "squeeze"}
_ELEMENTWISE = {"add", "convert_element_type", "eq", "ge", "gt", "le", "lt", "ne", "not", "sub"}


class _Tracked(NamedTuple):
    """`taint` is a boolean array that broadcasts to `value`, or None if it is always false."""

    value: Any
    taint: jax.Array | None = None

    @property
    def element_taints(self) -> jax.Array:
        return jnp.broadcast_to(self.taint is not None and self.taint, jnp.shape(self.value))


def call_tracking_nans[Result](
    function: Callable[[], Result], select_output: Callable[[Result], Any]
) -> tuple[Result, jax.Array | None]:
    """Return `function()`, and whether the array `select_output(result)` is tainted.

    The flag is None if that array cannot be, or under `jax.disable_jit`, where nothing is traced.
    """
    if jax.config.jax_disable_jit:
        return function(), None

    def compute_outputs() -> tuple[Any, Result]:
        result = function()
        return select_output(result), result

    jaxpr, (_, types) = jax.make_jaxpr(compute_outputs, return_shape=True)()
    selected, *outputs = _evaluate_jaxpr(jaxpr, [])
    result = jax.tree.unflatten(jax.tree.structure(types), [output.value for output in outputs])
    return result, _reduce_taints([selected])


def _evaluate_jaxpr(jaxpr: Any, inputs: Sequence[_Tracked]) -> list[_Tracked]:
    constants = getattr(jaxpr, "consts", ())
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    variables = dict(zip(jaxpr.invars, inputs, strict=True))
    variables.update(zip(jaxpr.constvars, map(_Tracked, constants), strict=True))

    def read_atom(atom: Any) -> _Tracked:
        return _Tracked(atom.val) if isinstance(atom, core.Literal) else variables[atom]

    for equation in jaxpr.eqns:
        # The traceback keeps the user's line in the compiler's error messages.
        with source_info_util.user_context(equation.source_info.traceback), equation.ctx.manager:
            outputs = _evaluate_equation(equation, list(map(read_atom, equation.invars)))
        variables.update(zip(equation.outvars, outputs, strict=True))
    return list(map(read_atom, jaxpr.outvars))


def _evaluate_equation(equation: Any, inputs: list[_Tracked]) -> list[_Tracked]:
    name = equation.primitive.name
    parameters = equation.params
    values = [operand.value for operand in inputs]
    if all(operand.taint is None for operand in inputs) and not _can_create_taint(equation):
        return list(map(_Tracked, _bind_primitive(equation, values)))
    if name in CALLS and name != "custom_vmap_call":  # Inlining would lose its batching rule.
        return _evaluate_jaxpr(parameters[CALLS[name]], inputs)
    if name == "scan" and (decomposed := trace_decomposition(equation)):
        return _evaluate_jaxpr(decomposed, inputs)
    if name == "cond" and parameters.get("branches_platforms") is None:
        return _evaluate_cond(parameters["branches"], *inputs)
    if name == "while" and not parameters["cond_jaxpr"].out_avals[0].shape:
        return _evaluate_while(parameters, inputs)
    taint = _compute_taint(equation, inputs)
    return [_Tracked(value, taint) for value in _bind_primitive(equation, values)]


def _compute_taint(equation: Any, inputs: list[_Tracked]) -> jax.Array | None:
    """Return the taint of a primitive's outputs. By default, any tainted input taints them all."""
    name = equation.primitive.name
    first, *others = inputs
    if name in _ARG_EXTREMES:
        return jnp.any(jnp.isnan(first.value) | first.element_taints, equation.params["axes"])
    if name == "select_n":
        selected = lax.select_n(first.value, *(case.element_taints for case in others))
        return _combine_taints([first.taint, selected])
    if name in ("and", "mul"):
        (second,) = others
        is_zero = [(operand.value == 0) & ~operand.element_taints for operand in inputs]
        return _combine_taints([first.taint, second.taint]) & ~operator.or_(*is_zero)
    if name in _ELEMENTWISE:
        return _combine_taints(operand.taint for operand in inputs)
    if name in _COPYING and first.taint is not None and jnp.ndim(first.taint):
        indices = [index.value for index in others]
        (copied,) = _bind_primitive(equation, [first.element_taints, *indices])
        return _combine_taints([copied, _reduce_taints(others)])
    return _reduce_taints(inputs)


def _evaluate_cond(branches: Sequence[Any], index: _Tracked, *inputs: _Tracked) -> list[_Tracked]:
    def evaluate_branch(branch: Any) -> list[_Tracked]:
        return _summarize_taints(_evaluate_jaxpr(branch, inputs), index)

    return lax.switch(
        index.value, [functools.partial(evaluate_branch, jaxpr) for jaxpr in branches]
    )


def _evaluate_while(parameters: dict[str, Any], inputs: list[_Tracked]) -> list[_Tracked]:
    body_start = parameters["cond_nconsts"]
    carry_start = body_start + parameters["body_nconsts"]

    def should_continue(carries: list[_Tracked]) -> jax.Array:
        (predicate,) = _evaluate_jaxpr(parameters["cond_jaxpr"], inputs[:body_start] + carries)
        return predicate.value

    def evaluate_body(carries: list[_Tracked]) -> list[_Tracked]:
        arguments = inputs[body_start:carry_start] + carries
        return _summarize_taints(_evaluate_jaxpr(parameters["body_jaxpr"], arguments))

    return lax.while_loop(should_continue, evaluate_body, _summarize_taints(inputs[carry_start:]))


def _summarize_taints(operands: Sequence[_Tracked], *selectors: _Tracked) -> list[_Tracked]:
    """Give each operand one scalar flag, as control flow needs the same types on every path."""
    taints = (_reduce_taints([operand, *selectors]) for operand in operands)
    return [
        _Tracked(operand.value, jnp.bool_(False) if taint is None else taint)
        for operand, taint in zip(operands, taints, strict=True)
    ]


def _reduce_taints(operands: Iterable[_Tracked]) -> jax.Array | None:
    return _combine_taints(jnp.any(taint) for _, taint in operands if taint is not None)


def _combine_taints(taints: Iterable[jax.Array | None]) -> Any:
    present = [taint for taint in taints if taint is not None]
    return functools.reduce(operator.or_, present) if present else None


def _can_create_taint(equation: Any) -> bool:
    if equation.primitive.name in _ARG_EXTREMES:
        return jnp.issubdtype(equation.invars[0].aval.dtype, jnp.floating)
    return any(
        _can_create_taint(inner)
        for parameter in equation.params.values()
        for jaxpr in (parameter if isinstance(parameter, tuple) else (parameter,))
        if isinstance(jaxpr, core.Jaxpr | core.ClosedJaxpr)
        for inner in jaxpr.eqns
    )


def _bind_primitive(equation: Any, values: list[Any]) -> list[Any]:
    primitive = equation.primitive
    outputs = primitive.bind(*values, **primitive.get_bind_params(equation.params))
    return outputs if primitive.multiple_results else [outputs]
