"""Anytime weighted Geometric Hedge, as Pacchiano, Dann and Gentile's Algorithm 3 states it."""

import math

import numpy as np
from scipy import linalg


def append_links(vectors, num_links):
    """Appends each link as the unit vector of a new coordinate."""
    return linalg.block_diag(vectors, np.eye(num_links))


class GeometricHedge:
    """Plays all of `vectors`, and explores with `design`. Rewards lie in [-1, 1]."""

    def __init__(self, vectors, design, rho=1.0, delta=0.05, rate_factor=1.0):
        self.vectors = vectors
        self.design = design
        self.rank = np.linalg.matrix_rank(vectors)
        self.rho = rho
        self.delta = delta
        self.rate_factor = rate_factor
        self.scores = np.zeros(len(vectors))
        self.rounds = 0

    def start_round(self):
        """Returns this round's probabilities, and a function learn(action, reward, is_observed)."""
        self.rounds += 1
        vectors, t, d, rho, delta = self.vectors, self.rounds, self.rank, self.rho, self.delta
        g = math.log(len(vectors)) * math.log(t / delta)
        self.gamma = gamma = min(0.5, math.sqrt(d * g / (rho * t)))
        eta = self.rate_factor * rho * gamma / (d + math.sqrt(d * rho * g / t))
        weights = np.exp(eta * (self.scores - self.scores.max()))
        weights[weights < 2.0**-23] = 0  # Departure: a float32 uniform cannot sample these.
        probabilities = (1 - gamma) * weights / weights.sum() + gamma * self.design
        inverse = np.linalg.pinv((vectors.T * probabilities) @ vectors, 1e-12, hermitian=True)
        optimism = math.sqrt(math.log(12 * t**2 * len(vectors) / delta) / (rho * d * t))

        def learn(action, reward, is_observed):
            omega = is_observed * reward * inverse @ vectors[action] / rho
            self.scores += vectors @ omega + 2 * (vectors @ inverse * vectors).sum(1) * optimism

        return probabilities, learn


def compute_max_leverage(vectors, design):
    """Returns max a^T E[a a^T]^-1 a, which Kiefer and Wolfowitz show to be at least the rank."""
    root = np.linalg.pinv(np.sqrt(design)[:, None] * vectors, 1e-12)
    return np.sum((vectors @ root) ** 2, 1).max()
