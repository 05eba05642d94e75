"""An environment that reads its rounds from the user's arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import derived, parameter
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box, Finite
from ubjax.data import arrays
from ubjax.envs import laws
from ubjax.envs.rounds import check_horizon


class Scripted(laws.EnvironmentWithLaw):
    """Round t has the context contexts[t - 1] and the mean rewards means[t - 1], in every seed.

    Attributes:
        contexts: [T, d], or None for no features.
        means: [T, K].
        law: the distribution of a reward given its mean.
        ids: [T] of any type, to say which rounds share a context. By default equal rows do.

    Example:
        >>> env = ub.envs.Scripted([[0], [1], [0]], means=[[0.2, 0.8], [0.9, 0.1], [0.2, 0.8]])
        >>> env.ids.tolist()
        [0, 1, 0]
    """

    contexts: Any
    means: np.ndarray = parameter(check=validation.array("rounds", "actions"))
    law: laws.Law = parameter(laws.Bernoulli(), check=validation.instance(laws.Law))
    ids: Any = None
    known_problem: Problem = derived(static=True)  # built once, while the arrays are not traced
    shifted_contexts: Any = derived()  # contexts - problem.features.offset, or None if no offset

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.require_within("Scripted: means", self.means, *self.law.reward_range)
        contexts, ids = arrays.validate_contexts(
            "Scripted", "contexts", self.contexts, self.ids, len(self.means)
        )
        arrays.check_row_counts("Scripted", contexts=contexts, means=self.means, ids=self.ids)
        num_ids = int(ids.max()) + 1
        problem = Problem(
            Finite(self.means.shape[1]),
            Box.around(contexts).recentre(),
            self.law.reward_range,
            num_ids=num_ids,
            contexts_repeat=num_ids < len(ids),
        )
        self.set_fields(contexts=contexts, ids=ids, known_problem=problem)
        if problem.features.offset:
            self.set_fields(shifted_contexts=problem.features.subtract_offset(contexts))

    @property
    def problem(self) -> Problem:
        return self.known_problem

    def problem_for(self, horizon: int) -> Problem:
        check_horizon("Scripted: the script", len(self.means), horizon)
        return super().problem_for(horizon)

    @property
    def reward_law(self) -> laws.Law:
        return self.law

    def observe(self, state: None, round: jax.Array, noise: Any) -> tuple[None, Observation]:
        contexts = self.contexts if self.shifted_contexts is None else self.shifted_contexts
        features = jnp.asarray(contexts)[round - 1]
        context_id = jnp.asarray(self.ids)[round - 1]
        return state, Observation(round=round, features=features, context_id=context_id)

    def mean_rewards(self, state: None, observation: Observation) -> jax.Array:
        return jnp.asarray(self.means)[observation.round - 1]
