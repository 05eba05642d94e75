"""Learners and data on which Exp4, Arbe and Arbe-Gap are compared with their references."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests.harness import play
from tests.reference import arbe, classic
from tests.reference.feedback_queue import FeedbackQueue
from tests.slow_cases import mark_slow_except

HORIZON = 4000
PROBLEM = ub.Problem(ub.Finite(3), ub.Box([0], [2]), (1, 5))
# Policies 0 to 2 never agree, and policy 3 agrees with each in a third of the contexts.
POLICIES = [*(lambda x, n=n: (x[0].astype(int) + n) % 3 for n in range(3)), lambda x: 0]


class FixedOption(ub.BaseLearner):
    """A user-defined learner that always proposes `option`. Its policies are from `experts`."""

    option: int
    declared_complexity: float = 1.0
    experts: object = ub.static(
        lambda n, observation: (observation.features[0] + n).astype(int) % 3
    )
    num_policies: int = ub.static(3)

    def complexity(self, available):
        return self.declared_complexity

    def init(self, key):
        return ()

    def propose(self, state, observation, noise, terms):
        return state, ub.Decision(action=self.option)

    def action_of(self, policy, observation):
        return self.experts(policy, observation)

    def learn(self, state, proposal, reward, shown, terms):
        return state


class FixedOptionIfAvailable(FixedOption):
    def propose(self, state, observation, noise, terms):
        option = jnp.where(terms.available[self.option], self.option, 0)
        return state, ub.Decision(action=option)


# The first declares a complexity below 1, and the last has a smaller one than its predecessor.
LEARNERS = [FixedOption(0, 0.5), FixedOption(1, 1.5), ub.Exp4(POLICIES[:3]), ub.Exp4(POLICIES)]
REFERENCE_FACTORIES = [
    functools.partial(arbe.FixedOption, POLICIES[:3], 0, 0.5),
    functools.partial(arbe.FixedOption, POLICIES[:3], 1, 1.5),
    functools.partial(arbe.Exp4, POLICIES[:3], 3),
    functools.partial(arbe.Exp4, POLICIES, 3),
]


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    means: dict  # the mean rewards of policies 0 to 2, by the round from which they apply
    settings: dict
    seed: int = 0

    def generate_data(self):
        """Returns the contexts, and each action's reward in [-1, 1]."""
        generator = np.random.default_rng(self.seed)
        means = np.zeros((HORIZON, 3))
        for start, row in self.means.items():
            means[start:] = row
        contexts = generator.integers(3, size=(HORIZON, 1))
        means = np.take_along_axis(means, (np.arange(3) - contexts) % 3, 1)
        return contexts.astype(float), means + generator.uniform(-0.1, 0.1, means.shape)


SWITCHING_CASE = Case({0: (-0.9, 0.9, 0), 1000: (0, -0.9, 0.9)}, {})
# A margin other than 0 selects float32.
_MODES = {"float64": (0.0, 0), "float32": (0.002, 0), "delayed feedback": (0.0, 7)}
parametrize_modes = pytest.mark.parametrize(
    ("margin", "delay"), mark_slow_except(_MODES, "delayed feedback")
)


def run_reference(reference_type, case, margin, delay):
    """Returns the reference's events, its decisions by field, and the uniforms that it used."""
    selector = reference_type(REFERENCE_FACTORIES, **case.settings)
    samplers = [classic.Sampler([case.seed, index], margin) for index in range(6)]
    queue = FeedbackQueue(delay)
    decisions, uniforms = [], []
    for context, rewards in zip(*case.generate_data(), strict=True):
        decision, learn = selector.act(context, samplers[0], samplers[1:])
        queue.submit(learn, rewards[decision["action"]])
        decisions.append(decision | selector.get_diagnostics())
        uniforms.append([sampler.uniform for sampler in samplers])
    columns = {name: np.array([row[name] for row in decisions]) for name in decisions[0]}
    return selector.events, columns, np.transpose(uniforms)


def run_selector(selector_type, case, margin, delay, uniforms):
    """Runs ubjax's selector on the data and the uniforms of `run_reference`."""
    contexts, rewards = case.generate_data()
    with jax.enable_x64(margin == 0):
        selector = selector_type(LEARNERS, **case.settings).bind(PROBLEM)
        _, proposal_noises = selector.noise
        noise = uniforms[0], tuple(uniforms[1 : 1 + len(proposal_noises)])
        return play(selector, 3 + 2 * rewards, features=contexts, noise=noise, delay=delay)


def find_first_round(condition):
    """Returns each seed's first recorded round in which `condition` holds, or infinity."""
    return condition["round"].where(condition, np.inf).min("round").values.ravel()
