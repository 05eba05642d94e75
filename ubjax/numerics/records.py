"""The decorator of every state and record."""

from typing import cast, dataclass_transform

import chex


@dataclass_transform(frozen_default=True, kw_only_default=True)
def state_class[T](cls: type[T]) -> type[T]:
    """Makes a class a frozen chex dataclass, which is a pytree and is built with keywords.

    Its leaves are its fields in alphabetical order. Saved agents and checkpoints store that order.

    Args:
        cls: a class with annotated fields.

    Returns:
        The dataclass.

    Example:
        >>> @ub.state_class
        ... class Counts:
        ...     pulls: jax.Array
        >>> jax.tree.map(len, Counts(pulls=jnp.zeros(3)))
        Counts(pulls=3)
    """
    return cast(type[T], chex.dataclass(cls, frozen=True, mappable_dataclass=False))
