"""Corral and data-driven regret balancing, without their learners. Rewards lie in [0, 1]."""

import math

import numpy as np
from scipy import optimize


def take_log_barrier_step(weights, rates, losses):
    def compute_weights(shift):
        return 1 / (1 / weights + rates * (losses - shift))

    max_shift = np.min(losses + (1 / weights - 0.5) / rates)  # One weight is 2, below every pole.
    min_shift = np.min(losses - 1 / rates)
    root = optimize.brentq(lambda s: compute_weights(s).sum() - 1, min_shift, max_shift, xtol=1e-14)
    return compute_weights(root)


class Corral:
    """Algorithm 1 of Agarwal, Luo, Neyshabur and Schapire."""

    def __init__(self, size, horizon, rate_factor):
        self.size = size
        self.horizon = horizon
        self.weights = self.probabilities = np.full(size, 1 / size)
        self.rates = np.full(size, rate_factor * math.sqrt(size / horizon))
        self.thresholds = np.full(size, 2.0 * size)

    def learn(self, followed, probability, reward):
        losses = np.eye(self.size)[followed] * (1 - reward) / probability
        self.weights = take_log_barrier_step(self.weights, self.rates, losses)
        self.probabilities = (1 - 1 / self.horizon) * self.weights + 1 / (self.horizon * self.size)
        for i, p in enumerate(self.probabilities):
            if 1 / p > self.thresholds[i]:
                self.thresholds[i] = 2 / p
                self.rates[i] *= math.exp(1 / math.log(self.horizon))


class Balancing:
    """D3RB if `is_doubling`, and otherwise ED2RB. A learner that has not played wins a tie."""

    def __init__(self, size, is_doubling, least_coefficient, width_factor, delta):
        self.is_doubling = is_doubling
        self.least_coefficient = least_coefficient
        self.width_factor = width_factor
        self.delta = delta
        self.plays = [0] * size
        self.rewards = [0.0] * size
        self.coefficients = [least_coefficient] * size
        self.potentials = [least_coefficient] * size

    def choose_learner(self):
        return min(range(len(self.plays)), key=lambda i: (self.potentials[i], self.plays[i] > 0))

    def compute_width(self, n):
        log_term = math.log(len(self.plays) * max(math.log(n), 1) / self.delta)
        return self.width_factor * math.sqrt(log_term / n)

    def learn(self, i, reward):
        self.plays[i] += 1
        self.rewards[i] += reward
        sqrt_plays = math.sqrt(self.plays[i])
        old_potential = self.potentials[i]
        upper = self.rewards[i] / self.plays[i] + self.compute_width(self.plays[i])
        lower = max(
            u / n - self.compute_width(n)
            for u, n in zip(self.rewards, self.plays, strict=True)
            if n
        )
        if self.is_doubling:
            self.coefficients[i] *= 2 if upper + self.coefficients[i] / sqrt_plays < lower else 1
            self.potentials[i] = self.coefficients[i] * sqrt_plays
        else:
            self.coefficients[i] = max(self.least_coefficient, sqrt_plays * (lower - upper))
            potential = self.coefficients[i] * sqrt_plays
            self.potentials[i] = min(max(potential, old_potential), 2 * old_potential)
