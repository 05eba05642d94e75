"""Tables of statistics over seeds, with intervals."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ubjax.analysis.intervals import (
    compute_jackknife_interval,
    compute_mean_interval,
    compute_selection_factor,
)
from ubjax.analysis.variables import (
    format_sweep_coordinate,
    get_last_round,
    get_variable,
    list_all_sweeps,
    list_sweeps,
    restore_axes,
    split_environments,
)
from ubjax.benchmark.results import ENV_AXIS, has_env_axis, is_benchmark, read_tunings
from ubjax.core import validation
from ubjax.loop.metrics import get_cost_sign

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_SEEDS_PER_TAIL_SEED = 20  # for the column "worst_5%"


def _apply_per_environment[Function: Callable[..., "pd.DataFrame"]](compute: Function) -> Function:
    """Gives a benchmark's table the index (env, learner). Its horizons and learners may differ."""

    @functools.wraps(compute)
    def compute_all(result: "xr.Dataset", variable: str = "regret", **options: Any) -> Any:
        import pandas as pd

        if not has_env_axis(result):
            return compute(result, variable, **options)
        parts = split_environments(result, variable)
        tables = {name: compute(part, variable, **options) for name, part in parts.items()}
        return pd.concat(tables, names=[ENV_AXIS])

    return cast(Function, compute_all)


@_apply_per_environment
def summarize(
    result: "xr.Dataset", variable: str = "regret", *, confidence: float = 0.95, method: str = "t"
) -> "pd.DataFrame":
    """A row per learner and setting, for the last recorded round.

    Args:
        result: what `simulate` or `replay` returned, or a selection of it.
        variable: the name of a recorded number, such as "regret" or "reward".
        confidence: the level of the interval.
        method: "t" for Student's interval, or "bootstrap" for a wider one that allows for skewness.

    Returns:
        A table with the variable's mean over seeds, under its own name; `low` and `high`, the
        interval of that mean; the `median` over seeds; and the mean `per_round`.

    Example:
        >>> result = ub.simulate(ub.Uniform(), ub.envs.Bernoulli([1, 1]), horizon=10, seeds=2)
        >>> ub.summarize(result, "reward").loc["Uniform"].to_dict()
        {'reward': 10.0, 'low': 10.0, 'high': 10.0, 'median': 10.0, 'per_round': 1.0}
    """
    final = get_last_round(result, variable).astype(np.float64)
    columns = compute_mean_interval(final, confidence, method)
    columns["median"] = final.median("seed", skipna=False)
    columns["per_round"] = columns["mean"] / final["round"]
    return _build_table(result, columns).rename(columns={"mean": variable})


@_apply_per_environment
def rank(
    result: "xr.Dataset",
    variable: str = "regret",
    *,
    baseline: str | None = None,
    confidence: float = 0.95,
    method: str = "t",
) -> "pd.DataFrame":
    """The learners, best first, and how far each is `behind` the best on the same seeds.

    The best has the least of the variable, or the most if it is "reward", and the interval allows
    for its being selected. Each setting of the environment is ranked separately.

    Args:
        result: what `simulate` or `replay` returned, or a selection of it.
        variable: the name of a recorded number.
        baseline: the name of a learner to compare with, instead of the best.
        confidence: the level of the intervals.
        method: "t" or "bootstrap", as in `summarize`.

    Returns:
        The table of `summarize` without `median`, plus the mean paired difference `behind`, and
        its interval from `behind_low` to `behind_high`.
    """
    final = get_last_round(result, variable).astype(np.float64)
    sign = get_cost_sign(variable)
    table = summarize(result, variable, confidence=confidence, method=method).drop(columns="median")
    groups = _assign_groups(_list_environment_settings(result, final))
    costs = sign * table[variable].to_numpy()

    learner_names = np.asarray(final.coords.get("name", ""))
    is_candidate = (table.index == baseline) | (learner_names == baseline) | (baseline is None)
    baseline_rows, candidate_counts = np.zeros((2, len(table)), int)
    for group in np.unique(groups):
        is_member = groups == group
        candidates = np.flatnonzero(is_member & is_candidate)
        if not len(candidates):
            raise ValueError(f"baseline must be one of {', '.join(table.index)}, got {baseline!r}")
        best_index = int(np.argsort(costs[candidates], kind="stable")[0])
        baseline_rows[is_member] = candidates[best_index]
        candidate_counts[is_member] = len(candidates)

    gaps = (sign * (final - final.values[baseline_rows])).rename("behind")
    if "log_error" in gaps.coords:  # In a replay, two learners match different rows of the log.
        errors = np.broadcast_to(gaps["log_error"], len(table))
        is_other_row = baseline_rows != np.arange(len(table))
        gaps["log_error"] = "learner", np.hypot(errors, errors[baseline_rows]) * is_other_row
    interval = compute_mean_interval(gaps, confidence, method).to_dataarray().values
    mean_gap = interval[0]
    selection_factor = compute_selection_factor(confidence, candidate_counts)
    interval = mean_gap + (interval - mean_gap) * selection_factor
    table[["behind", "behind_low", "behind_high"]] = interval.T + 0.0  # -0.0 becomes 0.0.
    return table.iloc[np.lexsort((costs, groups))]


def tune(
    result: "xr.Dataset",
    variable: str = "regret",
    *,
    seeds: int | Sequence[int] | None = None,
    confidence: float = 0.95,
    method: str = "t",
) -> "pd.DataFrame":
    """Each learner's best setting on some seeds, summarised on all the others.

    The best of many settings has an optimistic mean on the seeds that selected it. Each setting of
    the environment is tuned separately.

    Args:
        result: what `simulate` returned for learners with sweeps, or what `run_benchmark`
            returned, whose settings are already selected.
        variable: the name of a recorded number. Less is better, unless it is a reward.
        seeds: the seeds that select the setting, or how many; by default the first half.
        confidence: the level of the interval.
        method: "t" or "bootstrap", as in `summarize`.

    Returns:
        The best settings' rows of `summarize` on the other seeds, plus `tuning`, the mean on the
        selecting seeds. A benchmark's table also has `edge`, which names the sweeps whose best
        value is their lowest or highest.
    """
    if is_benchmark(result):
        if seeds is not None:
            raise ValueError(
                f"a benchmark is already tuned, so seeds must be None, got {seeds!r}: "
                "pass tuning_seeds to run_benchmark"
            )
        result = restore_axes(result, [ENV_AXIS])
        summary = summarize(result, variable, confidence=confidence, method=method)
        return _list_tuned_settings(result, summary)
    final = get_last_round(result, variable).astype(np.float64)
    all_seeds = final["seed"].values
    requested = len(all_seeds) // 2 if seeds is None else seeds
    tuning_seeds = (
        requested if np.ndim(requested) else all_seeds[: validation.integer(0)("seeds", requested)]
    )
    is_tuning = np.isin(all_seeds, tuning_seeds)
    if is_tuning.all() or not is_tuning.any() or is_tuning.sum() < np.size(tuning_seeds):
        raise ValueError(
            f"seeds must select some of the result's {len(all_seeds):,} seeds to tune on, and "
            f"leave others to report, got {requested!r}"
        )
    means = final.isel(seed=is_tuning).mean("seed", skipna=False).values
    names = final.coords.get("name", final["learner"]).values
    groups = _assign_groups(
        list(zip(names, _list_environment_settings(result, final), strict=True))
    )
    order = np.lexsort((get_cost_sign(variable) * means, groups))
    best_rows = order[np.unique(groups[order], return_index=True)[1]]
    table = summarize(result.isel(seed=~is_tuning), variable, confidence=confidence, method=method)
    return table.assign(tuning=means).iloc[best_rows]


@_apply_per_environment
def tails(
    result: "xr.Dataset", variable: str = "regret", *, quantiles: Sequence[float] = (0.5, 0.9, 0.99)
) -> "pd.DataFrame":
    """The last round's spread over seeds: quantiles, the mean of the worst 5%, and the worst.

    Args:
        result: what `simulate` or `replay` returned, or a selection of it.
        variable: the name of a recorded number. More is worse, unless it is a reward.
        quantiles: levels from 0 to 1.

    Returns:
        A row per learner and setting, with a column per quantile, `worst_5%` and `worst`.
    """
    final = get_last_round(result, variable).astype(np.float64)
    sign = get_cost_sign(variable)
    levels = validation.array("quantiles")("quantiles", quantiles)
    validation.require_within("quantiles", levels, 0, 1)
    tail_size = math.ceil(final.sizes["seed"] / _SEEDS_PER_TAIL_SEED)
    worst = -sign * np.sort(-sign * final.values, 1)[:, :tail_size]
    columns = {f"{100 * level:g}%": np.quantile(final.values, level, 1) for level in levels}
    columns |= {"worst_5%": worst.mean(1), "worst": worst[:, 0]}
    return _build_table(result, _label_columns(columns, final.isel(seed=0, drop=True)))


@_apply_per_environment
def exponents(
    result: "xr.Dataset",
    variable: str = "regret",
    *,
    start: int | None = None,
    confidence: float = 0.95,
) -> "pd.DataFrame":
    """The slope of log mean regret on log round: 1/2 for sqrt(T), and 1 for no learning.

    Args:
        result: what `simulate` returned, or a selection of it.
        variable: the name of a recorded number.
        start: the first round of the least-squares fit; by default a tenth of the last round.
        confidence: the level of the interval, which is a jackknife over seeds.

    Returns:
        A row per learner and setting, with the `exponent` and its interval from `low` to `high`.
        They are NaN where a mean is not positive.
    """
    values = get_variable(result, variable)
    rounds = values["round"].values
    first_round = rounds[-1] / 10 if start is None else validation.integer(1)("start", start)
    is_fitted = rounds >= first_round
    if is_fitted.sum() < 2:
        raise ValueError(
            f"an exponent needs two or more recorded rounds from start={first_round:g}, got "
            f"{is_fitted.sum()}: lower start, or record more with simulate(rounds=...)"
        )
    log_rounds = np.log(rounds[is_fitted])
    # Each round is weighted by the interval of log time around it, so their spacing has no effect.
    weights = np.gradient(log_rounds)
    centred = log_rounds - np.average(log_rounds, weights=weights)
    coefficients = weights * centred / np.sum(weights * centred**2)

    def compute_slope(means: np.ndarray) -> np.ndarray:
        return np.log(np.where(means > 0, means, np.nan)) @ coefficients

    samples = values.values[:, :, is_fitted].swapaxes(0, 1)
    exponent, low, high = compute_jackknife_interval(samples, compute_slope, confidence)
    columns = {"exponent": exponent, "low": low, "high": high}
    return _build_table(result, _label_columns(columns, values.isel(seed=0, round=0, drop=True)))


def _list_tuned_settings(result: "xr.Dataset", summary: "pd.DataFrame") -> "pd.DataFrame":
    """The rows of a benchmark's `summary`, with the outcome of each one's tuning."""
    import pandas as pd

    tunings = read_tunings(result)
    settings = {}
    outcomes = {}
    for env, learner in summary.index:
        if tuning := tunings.get((learner, env)):
            settings[env, learner] = tuning.setting
            mean = np.asarray(tuning.means)[tuning.get_indices()]
            outcomes[env, learner] = mean, tuning.format_edges()
    rows = summary.index
    outcome_rows = [outcomes.get(row, (np.nan, "")) for row in rows]
    table = summary.join(pd.DataFrame(outcome_rows, rows, ["tuning", "edge"]))
    setting_rows = [settings.get(row, {}) for row in rows]
    labels = pd.DataFrame(setting_rows, rows)
    return labels.rename(columns={name: f"{name}_setting" for name in table}).join(table)


def _list_environment_settings(result: "xr.Dataset", final: "xr.DataArray") -> list[Any]:
    """For each learner of `final`, the tuple of its labels in the environment's sweeps."""
    labels = [final[format_sweep_coordinate(name)].values for name in list_sweeps(result)]
    return list(zip(*labels, strict=True)) or [()] * len(final)


def _assign_groups(keys: list[Any]) -> np.ndarray:
    """An index per key, equal for equal keys, in the order of first appearance."""
    import pandas as pd

    return pd.factorize(pd.Series(keys))[0]


def _label_columns(columns: dict[str, np.ndarray], template: "xr.DataArray") -> "xr.Dataset":
    """The `columns`, each with a value per learner, with the coordinates of `template`."""
    import xarray as xr

    variables = {name: ("learner", values) for name, values in columns.items()}
    return xr.Dataset(variables).assign_coords(template.coords)


def _build_table(result: "xr.Dataset", columns: "xr.Dataset") -> "pd.DataFrame":
    """A row per learner, which starts with its setting if there are sweeps."""
    import pandas as pd

    table = columns.reset_coords(drop=True).to_dataframe()
    settings = {
        f"{name}_setting" if name in table else name: columns[format_sweep_coordinate(name)].values
        for name in list_all_sweeps(result)
        if format_sweep_coordinate(name) in columns.coords
    }
    if settings:
        table = pd.DataFrame(settings, table.index).join(table)
        table.attrs["settings"] = list(settings)
    return table
