"""Tests of whether a column is independent of the action under inverse-propensity weighting.

If x is known before the action a is drawn with propensity p, then for any h >= 0

    increment = h(x, a) / p - (the sum of h(x, b) over all actions b)

has mean 0, or less where the logging policy never plays some action. The tests are one-sided, so
a deterministic logging policy cannot fail them. h is fitted on one half of the rows and scored on
the other. With increments scaled to at least -1, the product of 1 + fraction * increment over the
rows is an e-value, for any bet fraction in [0, 1).
"""

from typing import NamedTuple

import numpy as np

from ubjax.data.leakage.column import combine_codes

_BET_FRACTIONS = (0.02, 0.06, 0.2, 0.5, 0.99)
PROPENSITY_TOLERANCE = 1.05  # Logged propensities are often rounded or estimated.
_PRIOR_ROWS = 5


class Advantage(NamedTuple):
    """An action's mean reward minus the mean over actions, in parts of shape [rows]."""

    positive: np.ndarray  # the logged action's positive part, over its propensity
    negative: np.ndarray
    total: np.ndarray  # either part, summed over all actions

    def compute_signal_evidence(self, signal: np.ndarray, tolerance: float = 1.0) -> float:
        """Returns the evidence that `signal`, [rows], increases with the action's advantage."""
        increments = abs(signal) * (
            np.where(signal > 0, self.positive, self.negative) / tolerance - self.total
        )
        return _compute_log_e_value(increments, np.max(abs(signal) * self.total))


class WeightedSample:
    """Rows of a log, with inverse-propensity weights and a fold, 0 or 1, for each."""

    def __init__(self, actions: np.ndarray, propensities: np.ndarray, folds: np.ndarray) -> None:
        self.actions = actions
        self.folds = folds
        self.action_count = int(actions.max()) + 1
        self._offsets = folds * self.action_count + actions  # of each row's cell within its bin
        weights = 1 / np.maximum(propensities, 1e-12)
        # Wrong propensities would implicate every column, so significant excess weight is removed.
        weights /= _compute_excess_weight(weights / self.action_count, np.zeros_like(actions))
        self.weights = weights / _compute_excess_weight(weights, actions)

    def measure_dependence(self, bins: np.ndarray, min_effect: float = 0.0) -> float:
        """Tests whether some actions have too much weight in some of a column's bins.

        Returns the log e-value, summed over the two folds, or 0 if the effect is at most
        `min_effect`. That is the mean increment / the number of actions, which is at most 1.
        """
        cells = self._find_cells(bins)
        totals, counts = self._sum_by_cell(cells, self.weights)
        totals /= PROPENSITY_TOLERANCE
        row_counts = _sum_over_actions(counts)
        excess = totals / np.maximum(row_counts, 1) - 1
        scores = _swap_folds(excess.clip(0, 1))
        sums = _sum_over_actions(scores)
        effect = np.vdot(scores, totals) - np.vdot(sums, row_counts)
        if effect <= min_effect * len(bins) * self.action_count:
            return 0.0
        increments = scores.take(cells) * self.weights / PROPENSITY_TOLERANCE
        increments -= sums.take(cells // self.action_count)
        return _compute_log_e_value(increments, sums.max())

    def fit_advantage(self, bins: np.ndarray, rewards: np.ndarray) -> Advantage:
        """Estimates the actions' advantages in each bin, from the other fold."""
        cells = self._find_cells(bins)
        totals, counts = self._sum_by_cell(cells, rewards)
        prior = totals.sum(1, keepdims=True) / np.maximum(_sum_over_actions(counts), 1)
        means = (totals + _PRIOR_ROWS * prior) / (counts + _PRIOR_ROWS)
        table = _swap_folds(means - means.mean(1, keepdims=True))
        weighted = table.take(cells) * self.weights
        total = np.maximum(table, 0).sum(1).repeat(self.action_count).take(cells)
        return Advantage(np.maximum(weighted, 0), np.maximum(-weighted, 0), total)

    def predict_by_bin(self, bins: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Returns the mean of `values` in each row's bin, from the other fold, shrunk towards 0."""
        cells = combine_codes(bins, self.folds, 2)
        totals, counts = _sum_by_index(cells, values, 2)
        return _swap_folds(totals / (counts + 1)).take(cells)

    def _find_cells(self, bins: np.ndarray) -> np.ndarray:
        """Returns each row's flat index in a table of shape [bins x folds, K]."""
        return combine_codes(bins, self._offsets, 2 * self.action_count)

    def _sum_by_cell(self, cells: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the sums of `values` and the row counts, each [bins x folds, K]."""
        totals, counts = _sum_by_index(cells, values, 2 * self.action_count)
        return totals.reshape(-1, self.action_count), counts.reshape(-1, self.action_count)


def _sum_by_index(
    indices: np.ndarray, values: np.ndarray, block_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sums of `values` and their counts, padded to a multiple of `block_size`."""
    size = (int(indices.max()) // block_size + 1) * block_size
    return np.bincount(indices, values, size), np.bincount(indices, None, size)


def _sum_over_actions(table: np.ndarray) -> np.ndarray:
    return table @ np.ones((table.shape[1], 1))  # `sum` is slow over a short axis.


def _swap_folds(table: np.ndarray) -> np.ndarray:
    """Returns for each row of `table`, [bins x folds, ...], the row of the other fold."""
    return table.reshape(len(table) // 2, 2, -1)[:, ::-1].reshape(table.shape)


def _compute_log_e_value(increments: np.ndarray, max_loss: float) -> float:
    if increments.sum() <= 0 or max_loss == 0:
        return 0.0
    best = -np.inf
    for fraction in _BET_FRACTIONS:
        if (value := np.log1p(fraction / max_loss * increments).sum()) < best:
            break  # It is concave in the fraction.
        best = value
    return best


def _compute_excess_weight(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns the mean weight of each row's group if it is significantly above 1, else 1."""
    row_count = len(weights)
    means = np.bincount(groups, weights) / row_count
    variances = (np.bincount(groups, weights**2) / row_count - means**2).clip(0)
    return np.where(means - 3 * np.sqrt(variances / row_count) > 1, means, 1)[groups]
