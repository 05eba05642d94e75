"""Data and assertions that the tests of several families of learners share."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests import kernels

UNBOUNDED = (-math.inf, math.inf)


def get_class_name(learner):
    return type(learner).__name__


def assert_plays_max_score(reference, actions, features, rewards, tolerance):
    """Replays the actions in float64; a near tie may be broken either way."""
    for action, x, reward in zip(actions, features, rewards, strict=True):
        scores = reference.compute_scores(x)
        assert scores[action] == pytest.approx(scores.max(), rel=tolerance, abs=tolerance)
        reference.learn(x, action, reward[action])


def draw_normal(generator, round_count, dimension):
    return generator.normal(size=(round_count, dimension))


def draw_large(generator, round_count, dimension):
    return 1e4 * draw_normal(generator, round_count, dimension)


def draw_mixed_scales(generator, round_count, dimension):
    return draw_normal(generator, round_count, dimension) * np.geomspace(1e-3, 1e3, dimension)


def draw_nearly_collinear(generator, round_count, dimension):
    return 100 * draw_normal(generator, round_count, 1) + 0.1 * draw_normal(
        generator, round_count, dimension
    )


def make_linear_data(draw_features, round_count, dimension, action_count):
    """Features that float32 represents exactly, and noisy linear rewards of about unit size."""
    generator = np.random.default_rng(0)
    features = draw_features(generator, round_count, dimension).astype(np.float32).astype(float)
    weights = generator.normal(size=(dimension, action_count)) / features.std(0)[:, None]
    noise = generator.normal(size=(round_count, action_count))
    return features, features @ weights / math.sqrt(dimension) + 0.5 * noise


def sample_next_actions(learner, history):
    """The next action of 8,000 seeds, after the (action, reward) pairs of `history`."""
    observation = ub.Observation(round=jnp.int32(1), features=jnp.array([0.3, 0.6]))

    def sample_action(key):
        def learn_step(state, step):
            round, action, reward = step
            state, decision = learner.act(state, observation, ub.draw(learner.noise, key, round))
            forced = dataclasses.replace(decision, action=action)
            return learner.update(state, observation, forced, reward), None

        state = learner.init(key)
        if history:
            steps = jnp.arange(1, len(history) + 1), *map(jnp.array, zip(*history, strict=True))
            state, _ = jax.lax.scan(learn_step, state, steps)
        return learner.act(state, observation, ub.draw(learner.noise, key))[1].action

    return kernels.vmap(sample_action)(jax.random.split(jax.random.key(0), 8000))
