"""The interface of context processes, and an adapter for a user-defined function."""

import abc
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.compiler.jax_settings import use_standard_settings
from ubjax.core import validation
from ubjax.core.conformance import convert_to_arrays
from ubjax.core.interfaces import Observation
from ubjax.core.module import Module, static
from ubjax.core.process_class import ProcessClass
from ubjax.core.spaces import Box
from ubjax.numerics.noise import Keys, draw

_MAX_SAMPLE_HORIZON = 10**8


class Process(Module, abc.ABC):
    """A sequence of contexts. A subclass defines `space` and `step`; the rest is optional.

    Example:
        >>> class Weekdays(ub.envs.processes.Process):
        ...     space = ub.Box([0], [6])
        ...     noise = None
        ...
        ...     def step(self, state, round, noise):
        ...         day = round % 7
        ...         features = day.astype(float)[None]
        ...         return state, ub.Observation(round=round, features=features, context_id=day)
        >>> Weekdays().sample(8).context_id.tolist()
        [1, 2, 3, 4, 5, 6, 0, 1]
    """

    @property
    @abc.abstractmethod
    def space(self) -> Box:
        """The box that contains the features."""

    @property
    def process_class(self) -> ProcessClass | None:
        """The smallest class that is known to contain the process, or None if none is known."""
        return None

    @property
    def repeats(self) -> bool:
        """Whether a context may occur twice. False guarantees that none does."""
        return True

    def num_ids(self, horizon: int | None) -> int | None:
        """Bounds the context ids, for a process whose ids are integers counted from 0.

        Args:
            horizon: the number of rounds, or None for any number.

        Returns:
            An integer above every id of those rounds, or by default None, for no bound.
        """
        return None

    @property
    def noise(self) -> Any:
        """The pytree of `Noise` that `step` needs each round: one JAX key unless overridden."""
        return Keys()

    def init(self, key: jax.Array) -> Any:
        """Creates the state before round 1.

        Args:
            key: a JAX random key.

        Returns:
            Any pytree; by default None.
        """
        return None

    @abc.abstractmethod
    def step(self, state: Any, round: jax.Array, noise: Any) -> tuple[Any, Observation]:
        """Generates one round's context.

        Args:
            state: the result of `init`, or of the previous step.
            round: an int32 scalar, counted from 1.
            noise: a sample of `self.noise`.

        Returns:
            The next state, and the observation.
        """

    @use_standard_settings()
    def sample(self, horizon: int, seed: int = 0) -> Observation:
        """Runs the process on its own.

        Args:
            horizon: the number of rounds.
            seed: the random seed.

        Returns:
            An observation of NumPy arrays, whose first axis is the round.
        """
        horizon = validation.integer(1, _MAX_SAMPLE_HORIZON)("horizon", horizon)
        seed = validation.integer(0)("seed", seed)
        init_key, noise_key = jax.random.split(jax.random.key(seed))

        def step(state: Any, round: jax.Array) -> tuple[Any, Observation]:
            return self.step(state, round, draw(self.noise, noise_key, round))

        rounds = jnp.arange(horizon, dtype=jnp.int32) + 1
        _, observations = jax.lax.scan(step, convert_to_arrays(self.init(init_key)), rounds)
        return jax.tree.map(np.array, observations)


class Undeclared(Box):
    """R^d, for a process that declares no space. All its contexts may fall in a single cell."""


class Function(Process):
    """A user-defined function as a process.

    Integers are the context's id as well as its features, so float32 merges no two of them.

    Attributes:
        contexts: a function f(round, key) -> a number or a vector.
        space: the box that contains the contexts; by default unbounded. A context outside it stops
            the run with an error.
        process_class: the smallest class that is known to contain the process.
        repeats: False makes each round a new context, as draws from a density are.
    """

    contexts: Callable[[jax.Array, jax.Array], Any] = static(check=validation.function)
    space: Box = static(None, check=validation.optional(validation.instance(Box)))
    process_class: ProcessClass | None = static(
        None, check=validation.optional(validation.instance(ProcessClass))
    )
    repeats: bool = static(True, check=validation.instance(bool))

    def __post_init__(self) -> None:
        super().__post_init__()
        shape = jax.eval_shape(lambda: self._compute_context(jnp.int32(1), jax.random.key(0))).shape
        if len(shape) != 1:
            raise ValueError(
                f"Function: contexts must return a number or a vector, got shape {list(shape)}"
            )
        self.set_fields(space=self.space or Undeclared.unbounded(shape[0]))
        if self.space.dimension != shape[0]:
            raise ValueError(
                f"Function: space has {self.space.dimension} dimensions, "
                f"but a context has {shape[0]}. Pass a space of dimension {shape[0]}."
            )

    def _compute_context(self, round: jax.Array, key: jax.Array) -> jax.Array:
        return jnp.atleast_1d(jnp.asarray(self.contexts(round, key)))

    def step(self, state: None, round: jax.Array, noise: jax.Array) -> tuple[None, Observation]:
        context = self._compute_context(round, noise)
        integer_id = context if jnp.issubdtype(context.dtype, jnp.integer) else None
        features = context.astype(float)
        # `simulate` reports NaN features as an error.
        features = jnp.where(self.space.contains(features), features, jnp.nan)
        context_id = integer_id if self.repeats else round
        return state, Observation(round=round, features=features, context_id=context_id)
