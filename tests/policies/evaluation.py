"""Evaluates policies on many contexts."""

import jax
import numpy as np

import ubjax as ub
from tests import kernels

QUARTERS = [[0.1], [0.3], [0.6], [0.9]]  # a context in each quarter of [0, 1]


def make_observations(contexts):
    """Contexts are rows of features, or ids."""
    contexts = np.array(contexts)
    round = np.ones(len(contexts))
    if contexts.ndim == 1:
        return ub.Observation(round=round, features=np.zeros((len(round), 0)), context_id=contexts)
    return ub.Observation(round=round, features=contexts.astype(np.float32))


def _call_all(policies, observation):
    return policies.all(observation)


def _call_each(policies, indices, observation):
    return jax.vmap(policies, (0, None))(indices, observation)


def evaluate_all(policies, observations):
    """The actions from `policies.all`, as [policies, contexts, ...]."""
    return kernels.run_map(_call_all, (policies,), (observations,)).swapaxes(0, 1)


def evaluate_each(policies, indices, observations):
    """The actions from `policies(index, observation)`, as [indices, contexts, ...]."""
    return kernels.run_map(_call_each, (policies, indices), (observations,)).swapaxes(0, 1)


def evaluate_dense_policies(indices, contexts, *, num_actions=2, box=None):
    """The action of each dense policy in each context, as nested lists."""
    observations = make_observations(contexts)
    problem = ub.Problem(ub.Finite(num_actions), box or ub.Box.unit(observations.features.shape[1]))
    policies = ub.DensePolicies.for_problem(problem, indices)
    return evaluate_each(policies, np.arange(len(indices)), observations).tolist()
