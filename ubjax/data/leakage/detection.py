"""Decides which columns of a log were not known when the action was chosen."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from ubjax.data.leakage.column import Column, encode_column, is_function_of
from ubjax.data.leakage.independence import WeightedSample
from ubjax.data.leakage.rewards import RewardRelations
from ubjax.data.leakage.screening import Leaks, Screening
from ubjax.data.threads import map_columns

_MAX_CELLS = 2_000_000  # The sample has this many rows x columns, within the next two limits.
_MIN_ROWS = 4_000
_MAX_ROWS = 50_000
_MAX_FINDINGS_IN_MESSAGE = 20
_MISMATCH_TOLERANCE = 0.25


def find_leaks(
    columns: Mapping[Hashable, Any],
    actions: np.ndarray,
    rewards: np.ndarray,
    propensities: np.ndarray | None,
    identifiers: Iterable[Any] = (),
) -> Leaks:
    """Tests each column on a seeded sample of the rows.

    Args:
        columns: NumPy or pandas arrays, [rows], by name.
        actions: [rows] of indices.
        rewards: [rows].
        propensities: [rows], or None, for which no row is known to have explored.
        identifiers: other arrays, [rows], that may identify users who each keep one action.
    """
    leaks = Leaks({}, {})
    if not columns or len(rewards) < 2:
        return leaks
    propensities = np.ones(len(rewards)) if propensities is None else propensities
    order = np.random.default_rng(0).permutation(len(rewards))
    sample_size = int(np.clip(_MAX_CELLS // len(columns), _MIN_ROWS, _MAX_ROWS))
    # A sample can miss rare rewards, so the exact relations are checked on more of those rows.
    remaining = order[sample_size:]
    is_rewarded = rewards[remaining] > rewards.min()
    rewarded_rows = remaining[is_rewarded][: sample_size // 10]
    rows = np.r_[order[:sample_size], rewarded_rows]
    sampled = map_columns(lambda values: encode_column(values[rows]), columns.values(), len(rows))
    encoded = {
        name: column
        for name, column in zip(columns, sampled, strict=True)
        if column.value_count > 1
    }
    relations = RewardRelations(actions[rows], rewards[rows], propensities[rows])
    for name, column in encoded.items():
        if relations.is_outcome(column):
            leaks.causes[name] = "reward"
        elif finding := relations.describe_ambiguity(column):
            leaks.ambiguous[name] = finding

    rows = rows[:sample_size]
    encoded = {name: column.truncate(sample_size) for name, column in encoded.items()}
    actions = np.unique(actions[rows], return_inverse=True)[1]
    keys = [*encoded.values(), *(encode_column(values[rows]) for values in identifiers)]
    sample = WeightedSample(actions, propensities[rows], _assign_folds(keys, actions))
    Screening(encoded, sample, rewards[rows], leaks).run(encode_column(propensities[rows]))
    for name in leaks.causes:
        leaks.ambiguous.pop(name, None)
    return leaks


def raise_for_leaks(findings: Mapping[Hashable, str], remedy: str) -> None:
    """Raises ValueError with each column's finding, unless there are none."""
    if findings:
        reported = list(findings.items())[:_MAX_FINDINGS_IN_MESSAGE]
        details = "; ".join(f"column {name!r} {text}" for name, text in reported)
        raise ValueError(
            f"a context must be known before the action is chosen, but {details}. {remedy}, or "
            "list it in keep if it was known before"
        )


def _assign_folds(columns: Iterable[Column], actions: np.ndarray) -> np.ndarray:
    """Alternates rows, or whole users if a column shows that each user keeps one action."""
    units = np.arange(len(actions))
    for column in columns:
        has_many_values = 5 * max(actions.max(), 10) < column.value_count < len(actions) / 2
        # Context ids merge the users whose attributes are equal, so some mismatches are allowed.
        if has_many_values and is_function_of(actions, column.codes, _MISMATCH_TOLERANCE):
            units = np.random.default_rng(0).permutation(column.value_count)[column.codes]
    return units % 2
