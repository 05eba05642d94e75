"""Exact relations between a column and the reward, which show in far fewer rows than a test.

A greedy policy's reward can be a function of a real context, as in a labelled table. So a relation
counts only in rows where the logging policy could have broken it by playing another action.
"""

import numpy as np

from ubjax.data.leakage.column import Column, combine_codes, encode_column, is_copy, is_monotone

_MIN_SURPRISAL = 10  # nats
_FEW_VALUES = 5
_MANY_VALUES = 20
_MAX_EXPLORATION_PROPENSITY = 0.5 + 1e-6
_MIN_NULL_FRACTION = 0.25


class RewardRelations:
    """Tests columns against the rewards of one sample of a log's rows."""

    def __init__(self, actions: np.ndarray, rewards: np.ndarray, propensities: np.ndarray) -> None:
        self.actions = actions
        self.reward = encode_column(rewards)
        self.action_count = int(actions.max()) + 1
        # The least reward usually means "no outcome". With negated costs the greatest does.
        null_codes = 0, self.reward.value_count - 1
        self.null_rows = {code: np.flatnonzero(self.reward.codes == code) for code in null_codes}
        self.is_exploration = propensities <= _MAX_EXPLORATION_PROPENSITY

    def is_outcome(self, column: Column) -> bool:
        """Whether the column copies the reward, or is nonzero in exactly the rewarded rows."""
        if is_copy(column, self.reward):
            is_counted = self._find_informative_rows(column) | (column.value_count > _MANY_VALUES)
            return _is_significant(self.reward.codes, is_counted)
        is_discrete = min(column.value_count, self.reward.value_count) <= _MANY_VALUES
        return is_discrete and self._shares_null_rows(column, allow_subset=False)

    def describe_ambiguity(self, column: Column) -> str | None:
        """Describes a relation that both an outcome and a context could have, if there is one."""
        # An outcome such as a purchase amount is 0 in every row without a reward. So is a context
        # that is nonzero only in rows where every action succeeds.
        if self._shares_null_rows(column, allow_subset=True):
            return "has one value in all the rows without a reward"
        if self._separates_rewards(column):
            return "gives the reward exactly, whichever action was played"
        return None

    def _shares_null_rows(self, column: Column, *, allow_subset: bool) -> bool:
        """Whether the column has a sentinel value in the rows that have no reward.

        With `allow_subset`, other rows may have the sentinel too.
        """
        reward = self.reward
        for null_code, rows in self.null_rows.items():
            sentinels = column.codes[rows]
            is_rare = len(rows) < _MIN_NULL_FRACTION * len(reward.codes)
            if np.count_nonzero(sentinels != sentinels[0]) or (is_rare and reward.value_count > 2):
                continue
            has_outcome = reward.codes != null_code
            has_amount = column.codes != sentinels[0]
            amount_count = len(np.unique(column.codes[has_amount]))
            is_varying = amount_count >= _FEW_VALUES
            are_unique = is_varying and amount_count > np.count_nonzero(has_amount) / 2
            if np.array_equal(has_amount, has_outcome):
                is_counted = self._find_informative_rows(column) | are_unique
                return len(sentinels) > 1 and _is_significant(has_outcome, is_counted)
            # Only some outcomes may have an amount, as only some clicks lead to a sale.
            is_counted = has_amount & (self.is_exploration | are_unique)
            if allow_subset and is_varying and _is_significant(has_outcome, is_counted):
                return True
        return False

    def _separates_rewards(self, column: Column) -> bool:
        """Whether the column's value, or a threshold on it, always gives a discrete reward."""
        reward = self.reward
        if not 1 < reward.value_count <= _FEW_VALUES:
            return False
        is_lookup = column.value_count <= _MANY_VALUES
        if not (is_lookup or is_monotone(column, reward)):
            return False
        pairs = combine_codes(column.codes, reward.codes, reward.value_count)
        if np.count_nonzero(np.bincount(pairs)) > column.value_count:
            return False
        is_counted = self.is_exploration.copy()
        if is_lookup:  # A value's first row fits any reward.
            is_counted[np.unique(column.codes, return_index=True)[1]] = False
        return _is_significant(reward.codes, is_counted)

    def _find_informative_rows(self, column: Column) -> np.ndarray:
        """Returns a mask of the rows that explore, or whose action is not their bin's mode."""
        pairs = combine_codes(column.bins, self.actions, self.action_count)
        counts = np.bincount(pairs, minlength=column.bin_count * self.action_count)
        modal_actions = counts.reshape(-1, self.action_count).argmax(1)
        return self.is_exploration | (self.actions != modal_actions[column.bins])


def _is_significant(codes: np.ndarray, is_counted: np.ndarray) -> bool:
    """Whether the counted rows' codes are too improbable to have been matched by coincidence."""
    frequencies = np.bincount(codes)[codes[is_counted].astype(int)] / len(codes)
    return bool(-np.log(frequencies).sum() > _MIN_SURPRISAL)
