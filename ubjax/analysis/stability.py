"""How a base learner's regret grows as it observes fewer of its rewards."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.analysis.statistics import summarize
from ubjax.core import validation
from ubjax.core.interfaces import Environment, Observation
from ubjax.engine.simulate import simulate
from ubjax.envs.wrappers import Wrapper
from ubjax.learners.selection.base import BaseLearner

if TYPE_CHECKING:
    import pandas as pd

_METRIC = "hindsight_regret"


class AgainstLearnerPolicies(Wrapper):
    """`env`, with the policies of a bound `learner` as the comparators of hindsight regret."""

    learner: BaseLearner

    def comparators(self, state: Any, observation: Observation) -> jax.Array:
        policies = jnp.arange(self.learner.num_policies, dtype=jnp.int32)
        return jax.vmap(self.learner.action_of, (0, None))(policies, observation)


def stability(
    learner: BaseLearner,
    env: Environment,
    *,
    horizon: int,
    rhos: Sequence[float] = (1, 1 / 4, 1 / 16),
    delta: float = 0.05,
    **options: Any,
) -> "pd.DataFrame":
    """The h-stability probe: regret to the learner's best policy, at each probability rho.

    `Arbe` allows a learner the regret c R sqrt(T ln(T / delta) / rho) on the scale [-1, 1], where c
    is its `regret_constant` and R its complexity. One that exceeds it can be eliminated.

    Args:
        learner: the base learner to probe.
        env: the environment.
        horizon: T, the number of rounds.
        rhos: the probabilities with which the learner observes a round's reward.
        delta: the failure probability in the allowed regret.
        **options: passed to `simulate`: `seeds`, `seed`, `batch_size` and `progress`.

    Returns:
        A row per rho: the mean `regret` with its interval from `low` to `high`; the `factor` c
        that would just allow that mean; and the exponent `h` of 1 / rho, from the row before. A
        stable learner has a factor that does not grow, and an h of at most 1/2.
    """
    validation.instance(BaseLearner)("learner", learner)
    probabilities = np.unique(validation.array("rhos")("rhos", rhos))[::-1]
    horizon = validation.integer(1)("horizon", horizon)
    delta = validation.probability("delta", delta)
    bound_learner = learner.bind(validation.instance(Environment)("env", env).problem_for(horizon))

    learners = {str(rho): learner.replace(rho=rho) for rho in probabilities}
    wrapped_env = AgainstLearnerPolicies(env, bound_learner)
    result = simulate(learners, wrapped_env, horizon=horizon, record=_METRIC, rounds=1, **options)
    table = summarize(result, _METRIC).rename(columns={_METRIC: "regret"})
    table = table[["regret", "low", "high"]]

    low, high = bound_learner.problem.reward_range
    all_policies = jnp.ones(bound_learner.num_policies, bool)
    complexity = max(float(bound_learner.complexity(all_policies)), 1)
    rate = np.sqrt(horizon * np.log(horizon / delta) / probabilities)
    allowed_regret = (high - low) / 2 * complexity * rate
    log_regret = np.log(table["regret"].where(table["regret"] > 0))
    table = table.assign(
        factor=table["regret"] / allowed_regret,
        h=log_regret.diff() / np.diff(-np.log(probabilities), prepend=np.nan),
    )
    return table.set_axis(probabilities).rename_axis("rho")
