"""Table 1 of Blanchard, Hanneke and Jaillet: the rule to use, and the processes that it covers."""

import enum
from typing import Any

from ubjax.core import validation
from ubjax.core.interfaces import Learner
from ubjax.core.module import static
from ubjax.core.problem import Problem, UnsuitableProblemError
from ubjax.core.process_class import ProcessClass
from ubjax.core.spaces import Box, Finite
from ubjax.learners.common.wrappers import PerContext, Wrapper
from ubjax.learners.universal.expinf import ExpInf
from ubjax.learners.universal.rule import UniversalRule


class Regularity(enum.StrEnum):
    """The assumption on the mean reward as a function of the action."""

    UNRESTRICTED = enum.auto()
    CONTINUOUS = enum.auto()
    UNIFORMLY_CONTINUOUS = enum.auto()


_EXPINF_THEOREMS = {
    Regularity.UNRESTRICTED: "Theorem 5.1",
    Regularity.CONTINUOUS: "Theorem 7.2",
    Regularity.UNIFORMLY_CONTINUOUS: "Theorem 7.5",
}


class OptimisticallyUniversal(Wrapper):
    """A rule together with its guarantee from the universal-learning paper.

    Attributes:
        learner: the rule.
        covers: the class of processes on which its average regret tends to zero for all rewards of
            the assumed regularity. No rule achieves that on a process outside the class.
        theorem: the paper's result that proves this.
    """

    covers: ProcessClass = static()
    theorem: str = static()


def optimistically_universal(
    problem: Problem, rewards: str = "unrestricted", **settings: Any
) -> OptimisticallyUniversal:
    """Selects the rule that is consistent on every process on which any rule is.

    Args:
        problem: such as `env.problem`. Its action space and reward range determine the rule.
        rewards: the regularity of the mean reward as a function of the action: "unrestricted",
            "continuous" in each context, or "uniformly_continuous" over all contexts.
        settings: arguments of the `UniversalRule` or `ExpInf`, such as `policies`. The theorem
            assumes the published constants, all dense policies, and capacity for every context.

    Returns:
        A learner whose `learner` is the rule, `covers` its class of processes, and `theorem` the
        result that proves it.

    Raises:
        UnsuitableProblemError: if the paper proves that no process is learnable.

    Example:
        >>> rule = ub.optimistically_universal(ub.Problem(ub.Box.unit(1)), rewards="continuous")
        >>> type(rule.learner).__name__, rule.covers.name, rule.theorem
        ('ExpInf', 'C1', 'Theorem 7.2')
    """
    validation.instance(Problem)("problem", problem)
    validation.one_of(*(member.value for member in Regularity))("rewards", rewards)
    regularity = Regularity(rewards)
    if isinstance(problem.actions, Box) and regularity is Regularity.UNRESTRICTED:
        raise UnsuitableProblemError(
            "by Theorem 6.2, no rule is universally consistent on any process when the actions "
            "are uncountable and the rewards unrestricted: if the mean reward is continuous in "
            'the action, pass rewards="continuous" or "uniformly_continuous"'
        )
    rule = _select_rule(problem, regularity, **settings)
    problem.require(rule.learner, all_actions_available=True)
    return rule


def _select_rule(
    problem: Problem, regularity: Regularity, /, **settings: Any
) -> OptimisticallyUniversal:
    actions = problem.actions
    is_box = isinstance(actions, Box)
    is_uniform = regularity is Regularity.UNIFORMLY_CONTINUOUS
    if not problem.bounded:
        capacity = settings.pop("capacity", None)
        rule: Learner = PerContext(ExpInf(**settings), capacity)
        box_theorem = "Proposition 8.3" if is_uniform else "Theorem 8.2"
        theorem = box_theorem if is_box else "Theorem 8.1"
        return OptimisticallyUniversal(rule, ProcessClass.C3, theorem)
    if isinstance(actions, Finite) or (is_uniform and actions.totally_bounded):
        theorem = "Theorem 7.6" if is_box else "Theorem 4.2"
        return OptimisticallyUniversal(UniversalRule(**settings), ProcessClass.C2, theorem)
    theorem = _EXPINF_THEOREMS[regularity]
    return OptimisticallyUniversal(ExpInf(**settings), ProcessClass.C1, theorem)
