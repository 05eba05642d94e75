"""Control flow as `while`, the only construct that `lowering` masks and updates in place."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from ubjax.compiler.decompositions.registry import register_decomposition


@register_decomposition("cond")
def decompose_cond(
    index: jax.Array, *operands: jax.Array, branches: Sequence[Any], branches_platforms: Any = None
) -> list[jax.Array]:
    """Each branch is a loop of at most one iteration.

    An output starts as an operand of its type, if there is one, and the branches read that operand
    from the carry. So a branch that updates an array does so in place.
    """
    unused = dict(enumerate(operands))
    aliases = {}  # operand index -> output index
    results = []
    for output_index, aval in enumerate(branches[0].out_avals):
        matches = [i for i, x in unused.items() if (x.shape, x.dtype) == (aval.shape, aval.dtype)]
        forwarded = [i for i in matches if any(_forwards(b, i, output_index) for b in branches)]
        if candidates := forwarded or matches:
            aliases[candidates[0]] = output_index
            results.append(unused.pop(candidates[0]))
        else:
            results.append(jnp.zeros(aval.shape, aval.dtype))

    def run_branch(branch: Any, carry: Any) -> Any:
        inputs = [carry[1][aliases[i]] if i in aliases else x for i, x in enumerate(operands)]
        return False, list(core.jaxpr_as_fun(branch)(*inputs))

    index = jnp.clip(index, 0, len(branches) - 1)
    for number, branch in enumerate(branches):
        body = functools.partial(run_branch, branch)
        _, results = lax.while_loop(lambda carry: carry[0], body, (index == number, results))
    return results


def _forwards(branch: Any, input_index: int, output_index: int) -> bool:
    return branch.jaxpr.outvars[output_index] is branch.jaxpr.invars[input_index]


@register_decomposition("while")
def decompose_batched_while(
    *operands: jax.Array, cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int, body_nconsts: int
) -> list[jax.Array]:
    """Under `vmap` the predicate is an array, with a flag for each leading index of the carries."""
    if not cond_jaxpr.out_avals[0].shape:
        raise NotImplementedError
    carry_start = cond_nconsts + body_nconsts

    def compute_flags(carries: list[jax.Array]) -> jax.Array:
        return core.jaxpr_as_fun(cond_jaxpr)(*operands[:cond_nconsts], *carries)[0]

    def step(state: Any) -> Any:
        flags, carries = state
        results = core.jaxpr_as_fun(body_jaxpr)(*operands[cond_nconsts:carry_start], *carries)
        carries = [
            lax.select(lax.broadcast_in_dim(flags, old.shape, range(flags.ndim)), new, old)
            for new, old in zip(results, carries, strict=True)
        ]
        return compute_flags(carries), carries

    initial = list(operands[carry_start:])
    return lax.while_loop(lambda state: state[0].any(), step, (compute_flags(initial), initial))[1]


@register_decomposition("platform_index")
def decompose_platform_index(*, platforms: Sequence[Any]) -> jax.Array:
    """The default branch of `lax.platform_dependent`, or else the CPU's."""
    for accepts in (lambda names: names is None, lambda names: "cpu" in names):
        for index, names in enumerate(platforms):
            if accepts(names):
                return jnp.int32(index)
    raise NotImplementedError


@register_decomposition("scan")
def decompose_scan(
    *operands: jax.Array,
    jaxpr: Any,
    length: int,
    reverse: bool,
    num_consts: int = 0,
    num_carry: int = 0,
    ft_in: Any = None,
    ft_out: Any = None,
    linear: Any = None,
    _split_transpose: Any = None,
) -> list[jax.Array]:
    if ft_in is not None:  # It groups the operands as (constants, carries, sequences).
        num_consts, num_carry, _ = map(len, ft_in.unpack())
    constants = operands[:num_consts]
    carries = list(operands[num_consts : num_consts + num_carry])
    sequences = operands[num_consts + num_carry :]
    outputs = [jnp.zeros((length, *y.shape), y.dtype) for y in jaxpr.out_avals[num_carry:]]

    def step(state: Any) -> Any:
        count, carries, outputs = state
        index = length - 1 - count if reverse else count
        rows = [lax.dynamic_index_in_dim(x, index, keepdims=False) for x in sequences]
        results = core.jaxpr_as_fun(jaxpr)(*constants, *carries, *rows)
        outputs = [
            lax.dynamic_update_index_in_dim(output, row, index, 0)
            for output, row in zip(outputs, results[num_carry:], strict=True)
        ]
        return count + 1, list(results[:num_carry]), outputs

    if length:
        initial = jnp.int32(0), carries, outputs
        _, carries, outputs = lax.while_loop(lambda state: state[0] < length, step, initial)
    return carries + outputs


@register_decomposition("call_hi_primitive")
def decompose_hi_primitive(*operands: jax.Array, _prim: Any) -> list[jax.Array]:
    """A function, such as `searchsorted`, that JAX itself expands only when it lowers."""
    return jax.tree.leaves(_prim.expand(*jax.tree.unflatten(_prim.in_tree, operands)))
