"""Branches, loops whose seeds disagree, and differentiation."""

import jax
import jax.numpy as jnp
from jax import lax

import ubjax as ub
from tests.compiler.cases.base import Case, Input, any_indices, small_integers


def run_branches(x, index):
    branches = [
        lambda a, b: (b, a),
        lambda a, b: (a.at[index].add(1), a),
        lambda a, b: (a[::-1], b + x),
    ]
    return {
        "cond": lax.cond(index > 2, jnp.negative, jnp.abs, x),
        "switch": lax.switch(index, branches, x, x * 2),
        "nested": lax.cond(x[0, 0] > 0, lambda: lax.switch(index, branches, x, x)[0], lambda: x),
        "constant": lax.cond(index < 0, lambda: 1, lambda: 2),
        "platform": lax.platform_dependent(x, tpu=jnp.abs, default=jnp.negative),
    }


def run_scans(x, index):
    return {
        "forward": lax.scan(lambda total, row: (total + row, total), x[0], x),
        "reverse": lax.scan(lambda c, row: (c * 2 + row[index], c), index, x, reverse=True),
        "swap": lax.scan(lambda c, _: ((c[1], c[0] + c[1]), c[0][0]), (x, x[::-1]), length=5),
        "map": lax.map(lambda row: row.sum() + index, x, batch_size=4),
    }


def run_nested_loops(x, counts):
    def run_inner(outer, x):
        def update(inner, x):
            x = x.at[outer + inner].add(x[inner] + 1)
            return lax.dynamic_update_slice(x, x[:2, :2] * 2, (inner, outer))

        return lax.fori_loop(0, counts[outer], update, x.at[0, outer].set(outer))

    def run_uniform(_, x):  # Its counter is the same for all seeds, but it runs under a mask.
        return lax.fori_loop(0, 3, lambda i, x: x.at[i].add(x[i + 1]), x)

    return lax.fori_loop(0, counts[0], run_inner, x), lax.fori_loop(0, counts[1], run_uniform, x), x


def run_batched_control(x, counts):
    """Under `vmap`, the predicate of a `while` is an array."""

    def repeat(row, count):
        doubled = lax.fori_loop(0, count, lambda i, row: row.at[i].add(2 * row[0] + 1), row)
        return doubled, lax.cond(count > 1, jnp.negative, jnp.abs, row)

    return jax.vmap(repeat)(x, counts), jax.vmap(jax.vmap(repeat, (0, None)), (None, 0))(x, counts)


def run_when_any(x, index):
    is_needed = index == 3
    return ub.when_any(is_needed, lambda x: x.at[index].add(jnp.where(is_needed, x[0], 0)), x)


@jax.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, gradient: (jnp.clip(gradient, -2, 2),))


def differentiate(x, index):
    def compute_loss(x):
        hidden = jax.checkpoint(jax.nn.relu)(clip_gradient(x) @ x.T)
        total = lax.scan(lambda total, row: (total + row * row, None), x[0], x)[0]
        branch = lax.cond(index > 1, jnp.square, jnp.negative, x[index])
        return hidden.sum() + total.sum() + branch.sum()

    return jax.value_and_grad(compute_loss)(x), clip_gradient(jax.nn.relu(x))


COUNTS = Input("int32", (4,), range(4))
CASES = {
    "branches-small": Case(run_branches, small_integers("int32", 4, 2), any_indices(4)),
    "branches-large": Case(run_branches, small_integers("int32", 20, 19), any_indices(4)),
    "scans": Case(run_scans, small_integers("int32", 6, 5), any_indices(5)),
    "loops-small": Case(run_nested_loops, small_integers("int32", 4, 3), COUNTS),
    "loops-large": Case(run_nested_loops, small_integers("int32", 30, 19), COUNTS),
    "vmap": Case(run_batched_control, small_integers("int32", 4, 3), COUNTS),
    "when_any": Case(run_when_any, small_integers("int32", 30, 19), any_indices(4)),
    "gradient": Case(
        differentiate, small_integers("float32", 4, 3), any_indices(4), signed_zeros=False
    ),
}
