"""How often contexts repeat, and which class of processes they look like."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ubjax.contexts.ids import assign_dense_ids, convert_to_frame
from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.envs.processes import Process

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_POINTS_PER_CURVE = 200
_MAX_GRID_DEPTH = 52  # the mantissa bits of float64, in which cell indices are computed


def diagnose(
    contexts: Any,
    *,
    ids: Any = None,
    cells: Any = 10,
    caps: Sequence[int] = (1, 4, 16, 64),
    quota: Callable[[np.ndarray], Any] = lambda cell: cell,
) -> "xr.Dataset":
    """Measures how contexts repeat, as shares of the first T rounds for growing T.

    The shares are evidence of a process class, never proof. The numbered results are those of the
    universal-learning paper of Blanchard, Hanneke and Jaillet.

    Args:
        contexts: a row per round, in order: an array, a pandas table or column of any type, or
            what `process.sample` returned.
        ids: a label per round, to say which are the same context. By default equal rows are.
        cells: a partition: a label per round, or how many times to halve the range of the numeric
            columns, along each in turn.
        caps: the M of `thinned`.
        quota: the N_i of `early`, as a function of an array of floats i = 1, 2, ...

    Returns:
        A Dataset of these shares. A partition is "contexts", each alone in its cell, or "cells".
        visited [partition, round]: first visits to a cell (Definition 2.7).
        early [partition, round]: the first N_i visits to the i-th cell to be visited (Lemma 3.1).
        thinned [cap, round]: the first M visits to a context (Proposition 3.2).
        share [category, round]: visits 4^p to 4^(p+1) - 1 to a context, for the category p.

    Example:
        >>> shares = ub.diagnose(["ann", "bob", "ann", "ann"])
        >>> shares["visited"].sel(partition="contexts", round=4).item()
        0.5
    """
    import xarray as xr

    if isinstance(contexts, Process):
        raise TypeError(
            f"contexts must have a row per round, got the process {type(contexts).__name__}: "
            "pass process.sample(horizon)"
        )
    if isinstance(contexts, Observation):
        ids = contexts.context_id if ids is None else ids
        contexts = contexts.features
    table = _check_table("contexts", contexts)
    caps = validation.integers("caps", caps, 1, 2**31 - 1).tolist()
    validation.function("quota", quota)
    cell_labels = cells if np.ndim(cells) else _compute_grid_cells(table, cells)
    cell_indices = {
        "contexts": _index_rows("ids", table if ids is None else ids, len(table)),
        "cells": _index_rows("cells", cell_labels, len(table)),
    }
    visits = {partition: _count_visits(indices) for partition, indices in cell_indices.items()}
    rounds = np.unique(np.geomspace(1, len(table), _POINTS_PER_CURVE).round().astype(np.int64))

    def compute_shares(axis: str, masks: Iterable[np.ndarray]) -> "xr.Variable":
        shares = [np.cumsum(mask)[rounds - 1] / rounds for mask in masks]
        return xr.Variable((axis, "round"), np.array(shares))

    category = (np.frexp(visits["contexts"])[1] - 1) // 2  # floor(log4(visits))
    categories = list(range(category.max() + 1))
    with np.errstate(over="ignore"):  # A quota such as 2^i overflows to infinity.
        is_early = [visits[name] <= quota(cell_indices[name] + 1.0) for name in visits]
    return xr.Dataset(
        {
            "visited": compute_shares("partition", (count == 1 for count in visits.values())),
            "early": compute_shares("partition", is_early),
            "thinned": compute_shares("cap", (visits["contexts"] <= cap for cap in caps)),
            "share": compute_shares("category", (category == p for p in categories)),
        },
        {"partition": list(visits), "cap": caps, "category": categories, "round": rounds},
        {"distinct": int(cell_indices["contexts"].max()) + 1},
    )


def _check_table(name: str, rows: Any) -> "pd.DataFrame":
    if np.ndim(rows) not in (1, 2) or not len(rows):
        raise ValueError(f"{name} must have a row per round, got shape {list(np.shape(rows))}")
    return convert_to_frame(rows)


def _index_rows(name: str, rows: Any, round_count: int) -> np.ndarray:
    """Numbers the distinct rows from 0, in the order of their first visits."""
    indices = assign_dense_ids(_check_table(name, rows))
    if len(indices) != round_count:
        raise ValueError(
            f"there are {round_count:,} contexts, but {len(indices):,} {name}: give one per round"
        )
    return indices


def _count_visits(cell_indices: np.ndarray) -> np.ndarray:
    """For each round, the visits to its cell up to and including that round."""
    import pandas as pd

    return pd.Series(cell_indices).groupby(cell_indices).cumcount().to_numpy() + 1


def _compute_grid_cells(table: "pd.DataFrame", depth: Any) -> "pd.DataFrame":
    """Each row's bin along each numeric column, which is NaN for a missing or infinite value."""
    depth = validation.integer(0, _MAX_GRID_DEPTH)("cells", depth)
    numeric = table.convert_dtypes().select_dtypes(["number", "bool"], exclude="timedelta")
    values = numeric.astype(float).replace([-np.inf, np.inf], np.nan)
    values = values.loc[:, values.max() > values.min()].iloc[:, :depth]
    column_count = values.shape[1]
    split_counts = np.bincount(np.arange(depth) % max(column_count, 1))[:column_count]
    bin_counts = 2.0**split_counts
    position = (values - values.min()) / (values.max() - values.min())
    return np.minimum(np.floor(position * bin_counts), bin_counts - 1)
