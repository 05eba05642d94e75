"""Random processes with infinitely many contexts. All are in C1."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import derived, parameter, static
from ubjax.core.process_class import ProcessClass
from ubjax.core.spaces import Box
from ubjax.envs.processes.base import Process
from ubjax.numerics.hashing import mix_bits
from ubjax.numerics.integers import floor_log2
from ubjax.numerics.noise import Bits, Normals, Uniforms, draw, to_uniform

# The number of Zipf's ranks that are tabulated. Past them, the tail's formula is within 1e-4.
_HEAD_SIZE = 64
# Float32 cannot distinguish the probabilities of adjacent ranks above this.
_MAX_RANK = 2**20


class IID(Process):
    """Independent uniform points of the unit cube.

    Each is a new context, as it is in the continuum, even where float32 makes two equal.

    Attributes:
        dimension: the number of features.
    """

    dimension: int = static(1, check=validation.integer(1))
    process_class = ProcessClass.C1
    repeats = False

    @property
    def space(self) -> Box:
        return Box.unit(self.dimension)

    @property
    def noise(self) -> Uniforms:
        return Uniforms(self.dimension)

    def step(self, state: None, round: jax.Array, noise: jax.Array) -> tuple[None, Observation]:
        return state, Observation(round=round, features=noise, context_id=round)


class Sticky(Process):
    """An ergodic Markov chain that keeps its context, or else jumps to a uniform point.

    Attributes:
        stay: the probability that a round repeats the previous context, in [0, 1).
        dimension: the number of features, which lie in the unit cube.
    """

    stay: float = parameter(0.9, check=validation.real(0, 1, below=True))
    dimension: int = static(1, check=validation.integer(1))
    process_class = ProcessClass.C1

    @property
    def space(self) -> Box:
        return Box.unit(self.dimension)

    def num_ids(self, horizon: int | None) -> int | None:
        return horizon

    @property
    def noise(self) -> tuple[Uniforms, Uniforms]:
        return Uniforms(), Uniforms(self.dimension)

    def init(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The state is the current context's id, -1 before round 1, and its features."""
        return jnp.int32(-1), jnp.zeros(self.dimension)

    def step(self, state: Any, round: jax.Array, noise: Any) -> tuple[Any, Observation]:
        context_id, features = state
        jump_uniform, new_features = noise
        should_jump = (jump_uniform >= self.stay) | (context_id < 0)
        context_id = context_id + should_jump
        features = jnp.where(should_jump, new_features, features)
        observation = Observation(round=round, features=features, context_id=context_id)
        return (context_id, features), observation


class Autoregressive(Process):
    """X_t = c X_(t-1) + sqrt(1 - c^2) N(0, I), so that each context is N(0, I).

    Attributes:
        correlation: c, strictly between -1 and 1.
        dimension: the number of features.
    """

    correlation: float = parameter(0.9, check=validation.real(-1, 1, above=True, below=True))
    dimension: int = static(1, check=validation.integer(1))
    process_class = ProcessClass.C1
    repeats = False

    @property
    def space(self) -> Box:
        return Box.unbounded(self.dimension)

    @property
    def noise(self) -> Normals:
        return Normals(self.dimension)

    def init(self, key: jax.Array) -> jax.Array:
        return draw(self.noise, key)

    def step(self, state: jax.Array, round: jax.Array, noise: jax.Array) -> tuple[Any, Observation]:
        features = self.correlation * state + jnp.sqrt(1 - self.correlation**2) * noise
        return features, Observation(round=round, features=features, context_id=round)


def _check_boxes(name: str, value: Any) -> tuple[Box, ...]:
    boxes = tuple(validation.instance(Box)(name, box) for box in validation.sequence(name, value))
    if len({box.dimension for box in boxes}) > 1 or not all(b.totally_bounded for b in boxes):
        raise ValueError(f"{name} must be bounded and of equal dimension, got {value!r}")
    return boxes


class CovariateShift(Process):
    """Uniform on each of `boxes` in order, shifting after rounds `first_shift` times 1, 2, 4, ...

    Each phase lasts as long as all before it, so the empirical frequencies do not converge.

    Attributes:
        boxes: bounded boxes of equal dimension. The first follows the last.
        first_shift: the last round of the first phase.
    """

    boxes: tuple[Box, ...] = static((Box((0,), (0.6,)), Box((0.4,), (1,))), check=_check_boxes)
    first_shift: int = parameter(100, check=validation.integer(1))
    process_class = ProcessClass.C1
    repeats = False

    @property
    def _corners(self) -> np.ndarray:
        """[boxes, 2, d]: the low and the high corner of each box."""
        return np.array([(box.low, box.high) for box in self.boxes])

    @property
    def space(self) -> Box:
        return Box.around(np.concatenate(self._corners))

    @property
    def noise(self) -> Uniforms:
        return Uniforms(self.boxes[0].dimension)

    def step(self, state: None, round: jax.Array, noise: jax.Array) -> tuple[None, Observation]:
        shift_count = floor_log2((round - 1) // self.first_shift) + 1
        low, high = jnp.asarray(self._corners)[shift_count % len(self.boxes)]
        features = jnp.minimum(low + noise * (high - low), high)
        return state, Observation(round=round, features=features, context_id=round)


class Zipf(Process):
    """Independent draws of user n = 1, 2, ..., with probability proportional to n^-exponent.

    The id is n - 1, and the features are a point of the unit cube that depends on the id alone.
    A user past rank 2^20 counts as new in each visit, and has a negative id.

    Attributes:
        exponent: from 1.01 to 8. The greater it is, the more often contexts repeat.
        dimension: the number of features. With 0, a context is only its id.
    """

    exponent: float = parameter(1.5, check=validation.real(1.01, 8))
    dimension: int = static(1, check=validation.integer(0))
    tails: np.ndarray = derived()  # P(rank > n), for n = 1, ..., _HEAD_SIZE
    process_class = ProcessClass.C1
    noise = Bits()

    def __post_init__(self) -> None:
        from scipy import special

        super().__post_init__()
        tails = special.zeta(self.exponent, np.arange(1, _HEAD_SIZE + 2))
        self.set_fields(tails=tails[1:] / tails[0])

    @property
    def space(self) -> Box:
        return Box.unit(self.dimension)

    def step(self, state: None, round: jax.Array, noise: jax.Array) -> tuple[None, Observation]:
        uniform = (noise.astype(float) + 0.5) * 2.0**-32
        head_id = jnp.sum(uniform < self.tails, dtype=jnp.int32)
        # For large n, P(rank > n) is proportional to (n + 1/2)^(1 - exponent). Invert that.
        rank_ratio = (self.tails[-1] / uniform) ** (1 / (self.exponent - 1))
        tail_rank = (_HEAD_SIZE + 0.5) * rank_ratio - 0.5
        tail_id = jnp.where(tail_rank < _MAX_RANK, tail_rank.astype(jnp.int32), -round)
        context_id = jnp.where(head_id < _HEAD_SIZE, head_id, tail_id)
        salts = mix_bits(jnp.arange(1, self.dimension + 1, dtype=jnp.uint32))
        features = to_uniform(mix_bits(context_id.astype(jnp.uint32) + salts))
        return state, Observation(round=round, features=features, context_id=context_id)
