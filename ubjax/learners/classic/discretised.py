"""A finite grid of actions for a box-shaped action space."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Decision, Learner, Observation
from ubjax.core.module import derived, parameter, static
from ubjax.core.problem import Problem, UnsuitableProblemError
from ubjax.core.spaces import Box, Finite
from ubjax.learners.classic.ucb1 import UCB1
from ubjax.learners.common.wrappers import Wrapper


class Discretised(Wrapper):
    """Runs `learner` on a net of a bounded box of actions: the centres of equal cells.

    Reference: Kleinberg (2004), "Nearly tight bounds for the continuum-armed bandit problem".

    Attributes:
        learner: a learner for finitely many actions.
        level: the net has 2^(level - 1) points per axis. The default is the power of two nearest
            to (T / ln T)^(1 / (d + 2)), for d dimensions and the problem's `max_rounds` T. Then
            `UCB1` has regret of order T^((d + 1) / (d + 2)) on Lipschitz means, up to a logarithm.

    Example:
        >>> ub.Discretised(level=2).bind(ub.Problem(ub.Box.unit(1))).points.tolist()
        [[0.25], [0.75]]
    """

    learner: Learner = parameter(UCB1(), check=validation.instance(Learner))
    level: int | None = static(None, check=validation.optional(validation.integer(1, 25)))
    points: np.ndarray = derived()  # [n, d]

    def bind(self, problem: Problem) -> Self:
        box = problem.actions
        if not (isinstance(box, Box) and box.totally_bounded):
            raise UnsuitableProblemError(
                f"Discretised needs a bounded box of actions, but the problem's are {box}: "
                "use an environment whose actions are a Box with finite bounds"
            )
        problem.require(self, all_actions_available=True)
        points = box.net(self.level or _compute_default_level(problem.max_rounds, box.dimension))
        # A label is a point of the box, not one of the inner learner's actions.
        inner_problem = dataclasses.replace(
            problem, actions=Finite(len(points)), full_feedback=False
        )
        return super().bind(inner_problem).replace_unchecked(bound_problem=problem, points=points)

    def act(self, state: Any, observation: Observation, noise: Any) -> tuple[Any, Decision]:
        state, inner_decision = self.learner.act(state, observation, noise)
        action = jnp.asarray(self.points)[inner_decision.action]
        probability = inner_decision.probability
        return state, Decision(action=action, probability=probability, memo=inner_decision)

    def update(
        self, state: Any, observation: Observation, decision: Decision, reward: jax.Array
    ) -> Any:
        unlabelled = dataclasses.replace(observation, label=None)
        return self.learner.update(state, unlabelled, decision.memo, reward)

    def diagnostics(self, state: Any, decision: Decision) -> dict[str, jax.Array]:
        return self.learner.diagnostics(state, decision.memo)


def _compute_default_level(horizon: int | None, dimension: int) -> int:
    if horizon is None:
        raise UnsuitableProblemError(
            "Discretised needs a level, but level and the problem's max_rounds are both None: "
            "pass level, or bind it to env.problem_for(horizon)"
        )
    return 1 + round(math.log2(horizon / max(math.log(horizon), 1)) / (dimension + 2))
