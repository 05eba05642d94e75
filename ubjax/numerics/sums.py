"""Running sums that stay accurate in float32 over long runs."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from ubjax.numerics.control import select, when_any
from ubjax.numerics.records import state_class

_TERMS_PER_ANCHOR = 256


@state_class
class Sum:
    """Kahan's compensated sum. A plain float32 sum ignores a term 2^24 times smaller than it.

    Attributes:
        value: the sum, of any shape.
        residue: the rounding error that has not yet been added to `value`.

    Example:
        >>> total = ub.Sum.of(jnp.float32(2**24))
        >>> int(total.add(1).add(1).value) - 2**24
        2
    """

    value: jax.Array
    residue: jax.Array

    @classmethod
    def of(cls, value: jax.Array) -> Sum:
        """Starts a sum at a value.

        Args:
            value: the initial array.

        Returns:
            The sum, with no residue.
        """
        return cls(value=value, residue=jnp.zeros_like(value))

    @classmethod
    def zeros(cls, *shape: int) -> Sum:
        """Starts a sum at zero.

        Args:
            *shape: the size of each axis; none for a scalar.

        Returns:
            The sum.
        """
        return cls.of(jnp.zeros(shape))

    def add(self, term: Any) -> Sum:
        """Adds a term to every entry.

        Args:
            term: a scalar, or an array with the shape of `value`.

        Returns:
            The new sum.
        """
        term = term + self.residue
        value = self.value + term
        return Sum(value=value, residue=term - (value - self.value))

    def add_at(self, index: Any, term: Any) -> Sum:
        """Adds a term to some entries.

        Args:
            index: an index into `value`, without duplicates. A negative or out-of-range index adds
                nothing.
            term: a scalar, or an array with the shape of `value[index]`.

        Returns:
            The new sum.
        """
        options: Any = {"wrap_negative_indices": False}
        entries = jax.tree.map(lambda array: array.at[index].get(mode="clip", **options), self)
        added = entries.add(term)
        return jax.tree.map(lambda array, new: array.at[index].set(new, **options), self, added)


@state_class
class PlainSum:
    """An uncompensated `Sum.add_at`: half the cost, but it loses terms below 2^-24 of the sum."""

    value: jax.Array

    @classmethod
    def of(cls, value: jax.Array) -> PlainSum:
        return cls(value=value)

    def add_at(self, index: jax.Array, term: Any) -> PlainSum:
        return PlainSum(value=self.value.at[index].add(term))


@state_class
class AnchoredSum:
    """`Sum.add_at` for large entries: a plain sum, compensated every _TERMS_PER_ANCHOR terms."""

    value: jax.Array
    anchor: jax.Array  # `value` when it was last compensated
    recent_sum: jax.Array  # the sum of the terms since then, which retains small ones
    term_count: jax.Array  # [] int32: the number of those terms

    @classmethod
    def of(cls, value: jax.Array) -> AnchoredSum:
        return cls(
            value=value, anchor=value, recent_sum=jnp.zeros_like(value), term_count=jnp.int32(0)
        )

    def add_at(self, index: jax.Array, term: Any) -> AnchoredSum:
        added = AnchoredSum(
            value=self.value.at[index].add(term),
            anchor=self.anchor,
            recent_sum=self.recent_sum.at[index].add(term),
            term_count=self.term_count + 1,
        )
        is_due = added.term_count == _TERMS_PER_ANCHOR
        return when_any(
            is_due, lambda total: select(is_due, total._apply_compensation(), total), added
        )

    def _apply_compensation(self) -> AnchoredSum:
        exact = Sum.of(self.anchor).add(self.recent_sum)
        # After a change as large as the value itself, the plain sum is the more accurate.
        is_exact = abs(self.recent_sum) < abs(self.value)
        best = select(is_exact, exact, Sum.of(self.value))
        return dataclasses.replace(self.of(best.value), recent_sum=best.residue)


def get_full_precision() -> str:
    """The matmul precision that keeps all of a float32. A GPU's default keeps 10 mantissa bits.

    A CPU's default keeps them all, and is faster than "highest".
    """
    return "default" if jax.default_backend() == "cpu" else "highest"


def dot(left: Any, right: Any) -> jax.Array:
    """`jnp.dot` at `get_full_precision()`."""
    return jnp.dot(left, right, precision=get_full_precision())


def only_at(index: jax.Array, value: Any, size: int) -> jax.Array:
    """Creates a scaled one-hot array, without a scatter.

    Args:
        index: [] the position of `value`. One outside 0 to size - 1 gives all zeros.
        value: a scalar or an array.
        size: the length of the new first axis.

    Returns:
        [size, *value.shape] zeros, with `value` at `index`.

    Example:
        >>> ub.only_at(1, 5, size=3).tolist()
        [0, 5, 0]
    """
    value = jnp.asarray(value)
    indices = jax.lax.broadcasted_iota(jnp.int32, (size, *value.shape), 0)
    return jnp.where(indices == index, value[None], jnp.zeros((), value.dtype))
