"""The actions that strategy 0 of the universal rule chooses among, in each category."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core.interfaces import Decision
from ubjax.core.module import Module, static
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box
from ubjax.learners.common.exponential_weights import ExponentialWeights
from ubjax.learners.common.periods import CATEGORIES


class Nets(Module):
    """Category p's net: a whole finite set, or a box's finest net N with |N| ln |N| <= b 2^(p/4).

    Reference: Blanchard, Hanneke and Jaillet, the proof of Theorem 7.6, where the budget b is 1.
    """

    max_size: int = static()  # the size of the finest net that a run can reach
    sizes: np.ndarray = None  # type: ignore[assignment]  # [categories]
    points: np.ndarray | None = None  # [categories, max_size, dimension]; None for a finite set

    @classmethod
    def for_problem(cls, problem: Problem, budget: float) -> Nets:
        """Builds the nets of `problem.actions`, where `budget` is b."""
        if not isinstance(problem.actions, Box):
            return cls(problem.num_actions, np.full_like(CATEGORIES, problem.num_actions))
        max_category = ((problem.max_rounds or 2**31 - 1).bit_length() - 1) // 2
        nets = [
            _find_finest_net(problem.actions, budget * 2 ** (min(category, max_category) / 4))
            for category in CATEGORIES
        ]
        points = np.stack([np.resize(net, nets[-1].shape) for net in nets])
        return cls(len(nets[-1]), np.array(list(map(len, nets)), np.int32), points)

    def choose_action(
        self, exp3: ExponentialWeights, category: jax.Array, uniform: jax.Array
    ) -> tuple[ExponentialWeights, Decision, jax.Array]:
        """Returns the new `exp3`, its choice of an index into the net, and that point's action."""
        if self.points is None:
            exp3, choice = exp3.choose(uniform)
            return exp3, choice, choice.action
        exp3, choice = exp3.choose(uniform, active=jnp.asarray(self.sizes)[category])
        return exp3, choice, jnp.asarray(self.points)[category, choice.action]

    @property
    def penalty_scales(self) -> jax.Array:
        """sqrt(|N| ln |N|) / 2^(p/4), for each category p."""
        sizes = jnp.asarray(self.sizes, float)
        return jnp.sqrt(sizes * jnp.log(sizes)) / 2 ** (CATEGORIES / 4)


def _find_finest_net(box: Box, budget: float) -> np.ndarray:
    def is_within_budget(level: int) -> bool:
        size = box.net_size(level)
        # `size` may overflow a float. A Python float, unlike NumPy's, compares exactly with an int.
        return size <= float(budget) / math.log(size)

    return box.net(next(level for level in itertools.count(1) if not is_within_budget(level + 1)))
