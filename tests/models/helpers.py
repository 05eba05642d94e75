"""Trains a model on a fixed sequence of rounds."""

import jax
import jax.numpy as jnp
import numpy as np

import ubjax as ub
from tests import kernels
from ubjax import models

PROBLEM = ub.Problem(ub.Finite(3), ub.Box.unit(2))


def run_model(model, features, actions, rewards, weights, action_features=None, stride=1):
    """The final state of a bound model, and its predictions before each reward."""

    def step(state, row):
        round, x, action, reward, weight, rows = row
        observation = ub.Observation(round=round, features=x, action_features=rows)
        prediction = model.predict(state, observation)
        feedback = models.Feedback(
            observation=observation,
            prediction=prediction,
            action=action,
            reward=reward,
            weight=weight,
        )
        return model.update(state, feedback), (prediction.mean, prediction.uncertainty)

    rows = (
        stride * jnp.arange(len(features)) + 1,
        features,
        actions,
        rewards,
        weights,
        action_features,
    )
    return jax.lax.scan(step, model.init(jax.random.key(0)), rows)


def fit(model, features, actions, rewards, weights, action_features=None, stride=1):
    """`run_model`, compiled."""
    return kernels.jit(run_model)(
        model, features, actions, rewards, weights, action_features, stride
    )


def make_history(
    round_count, mean=lambda x, action: x[:, 0] * (action + 1) / 3, dimension=2, action_count=3
):
    rng = np.random.default_rng(0)
    x = rng.random((round_count, dimension))
    actions = rng.integers(action_count, size=round_count)
    return x, actions, 1.0 * (rng.random(round_count) < mean(x, actions)), np.ones(round_count)
