"""The classic learners, as their papers state them. Rewards are in [0, 1], except for LinUCB."""

import math

import numpy as np


class Exp3:
    """Anytime EXP3 on losses; with `exploration` = 1/2 it is EXP3.IX."""

    def __init__(self, size, rate_factor=1.0, exploration=0.0):
        self.size, self.rate_factor, self.exploration = size, rate_factor, exploration
        self.losses, self.rounds = np.zeros(size), 0

    def start_round(self):
        """This round's probabilities, and a function learn(action, reward)."""
        self.rounds += 1
        eta = self.rate_factor * math.sqrt(math.log(self.size) / (self.rounds * self.size))
        weights = np.exp(-eta * (self.losses - self.losses.min()))
        probabilities = weights / weights.sum()

        def learn(action, reward):
            self.losses[action] += (1 - reward) / (probabilities[action] + self.exploration * eta)

        return probabilities, learn


class UCB1:
    def __init__(self, size, exploration):
        self.exploration, self.rewards = exploration, [[] for _ in range(size)]

    def compute_scores(self, features):
        log_term = self.exploration * math.log(1 + sum(map(len, self.rewards)))
        return np.array(
            [
                sum(r) / len(r) + math.sqrt(log_term / len(r)) if r else math.inf
                for r in self.rewards
            ]
        )

    def learn(self, features, action, reward):
        self.rewards[action].append(reward)


class LinUCB:
    def __init__(self, size, dimension, alpha, ridge):
        self.alpha = alpha
        self.grams = np.stack([ridge * np.eye(dimension)] * size)
        self.moments = np.zeros((size, dimension))

    def compute_scores(self, features):
        solved = np.stack([np.linalg.solve(gram, features) for gram in self.grams])
        return (solved * self.moments).sum(1) + self.alpha * np.sqrt(solved @ features)

    def learn(self, features, action, reward):
        self.grams[action] += np.outer(features, features)
        self.moments[action] += reward * features


class Sampler:
    """Draws by inverting the distribution function, and stores the last uniform that it used.

    A uniform within `margin` of a boundary between outcomes is drawn again. Any uniform is a valid
    input for a comparison, and the remaining ones give the same outcome in float32.
    """

    def __init__(self, seed, margin=0.0):
        self.generator, self.margin, self.uniform = np.random.default_rng(seed), margin, 0.5

    def sample(self, probabilities):
        boundaries = np.cumsum(probabilities)[:-1]
        while True:
            self.uniform = self.generator.random()
            if (abs(boundaries - self.uniform) >= self.margin).all():
                return int((boundaries < self.uniform).sum())
