"""The diagnostics of a sequence of contexts, against a plain loop."""

import collections

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ubjax as ub
from ubjax.envs import processes

USERS = np.minimum(np.random.default_rng(0).zipf(1.5, 300), 40) - 1
LARGE_INTEGER = 2**60
NAMES = np.array([None, *(f"user {number}" for number in range(39))])
TIMES = pd.Series(pd.date_range("2020", periods=40, freq="ns", tz="UTC")).shift()
LARGE_IDS = [LARGE_INTEGER + user if user else None for user in USERS.tolist()]
# Each has equal rows exactly where USERS has.
FORMS = {
    "list": USERS.tolist(),
    "list of text": NAMES[USERS].tolist(),
    "list of large integers and None": LARGE_IDS,
    "tuple of mixed rows": tuple((user, 0.5, "a") for user in LARGE_IDS),
    "list of JAX numbers": list(jnp.asarray(USERS)),
    "array of large integers": LARGE_INTEGER + USERS,
    "rows with NaN": np.c_[USERS // 2, np.where(USERS % 2, np.nan, np.inf)],
    "JAX bfloat16": jnp.asarray(USERS, jnp.bfloat16),
    "big-endian": USERS.astype(">f8"),
    "DataArray": xr.DataArray(np.c_[USERS, USERS]),
    "nullable integers": pd.Series(LARGE_IDS, dtype="Int64"),
    "categorical integers": pd.Categorical(LARGE_IDS),
    "times": TIMES[USERS],
    "table": pd.DataFrame(
        {
            "name": NAMES[USERS // 8],
            "kind": pd.Categorical(NAMES[USERS % 2]),
            "wait": pd.to_timedelta(USERS // 2 % 2, "s"),
            "new": pd.array(np.where(USERS // 4 % 2, True, None), "boolean"),
        },
        index=USERS[::-1],
    ).set_axis(["a", "a", 0, "b"], axis=1),
}


def compute_expected_shares(contexts, cells, caps=(1, 4, 16, 64), quota=lambda i: i):
    """Each variable's shares after each round."""
    counters = collections.Counter(), collections.Counter()
    flags = collections.defaultdict(list)
    for keys in zip(contexts, cells, strict=True):
        earlier = [counts[key] for counts, key in zip(counters, keys, strict=True)]
        for counts, key in zip(counters, keys, strict=True):
            counts[key] += 1
        orders = [list(counts).index(key) + 1 for counts, key in zip(counters, keys, strict=True)]
        flags["visited"].append([count == 0 for count in earlier])
        flags["early"].append([n < quota(i) for n, i in zip(earlier, orders, strict=True)])
        flags["thinned"].append([earlier[0] + 1 <= cap for cap in caps])
        flags["share"].append([4**p <= earlier[0] + 1 < 4 ** (p + 1) for p in range(9)])
    rounds = np.arange(1, len(cells) + 1)
    return {name: np.cumsum(rows, 0).T / rounds for name, rows in flags.items()}


def assert_matches(report, expected):
    assert report["round"][-1] == expected["share"].shape[1]
    np.testing.assert_allclose(report["share"].sum("category"), 1)
    for name, shares in expected.items():
        np.testing.assert_allclose(report[name], shares[: len(report[name]), report["round"] - 1])


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_contexts_ids_or_cells_gives_the_shares_of_a_plain_loop(form):
    rows = FORMS[form]
    expected = compute_expected_shares(USERS, USERS)
    assert_matches(ub.diagnose(np.zeros(300), ids=rows, cells=rows), expected)
    report = ub.diagnose(rows)
    assert report.distinct == len(set(USERS))
    np.testing.assert_allclose(report["visited"][0], expected["visited"][0, report["round"] - 1])


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, lambda table: table.to_numpy(), lambda table: table.values.tolist()]
)
def test_cells_halve_the_ranges_of_the_numeric_columns_in_turn(convert):
    x, y = np.random.default_rng(0).uniform(size=(2, 200))
    x[:4], y[:2] = [0, 1, np.nan, np.inf], [0, 1]
    table = pd.DataFrame({"name": "ann", "same": 3, "x": 8 * x - 5, "y": y}, index=-np.arange(200))
    cells = [
        (min(int(8 * x), 7) if np.isfinite(x) else None, min(int(4 * y), 3))
        for x, y in zip(x, y, strict=True)
    ]
    assert_matches(ub.diagnose(convert(table), cells=5), compute_expected_shares(range(200), cells))
    assert list(table) == ["name", "same", "x", "y"]


def test_caps_and_a_quota_beyond_64_bits_are_as_given():
    contexts = [*range(1100)] * 3
    options = {"caps": [2, 1], "quota": lambda i: 2**i}
    report = ub.diagnose(contexts, cells=0, **options)
    assert_matches(report, compute_expected_shares(contexts, [0] * 3300, **options))


def test_one_row_is_one_first_visit():
    assert_matches(ub.diagnose([[1.5, "a"]]), compute_expected_shares([0], [0]))


def test_a_million_rows_are_counted_exactly():
    last = ub.diagnose(np.arange(10**6) % 1000).isel(round=-1)
    np.testing.assert_allclose(last["share"], np.array([3, 12, 48, 192, 745]) / 1000)
    np.testing.assert_allclose(last["early"], 1001 / 2000)


@pytest.mark.parametrize(
    ("process", "visited", "early"),
    [
        (processes.FiniteSupport(20), 0, 0),
        (processes.Zipf(3, dimension=0), 0, 0),
        (processes.Outliers(), 0, 0),
        (processes.InverseSqrt(), 0, 0.5),  # The i-th context comes 2i - 1 times.
        (processes.Bursts(1), 0, 1),
        (processes.Reciprocal(), 1, 1),
    ],
)
def test_visited_falls_to_0_exactly_in_c2_and_early_exactly_in_c1(process, visited, early):
    last = ub.diagnose(process.sample(100_000)).sel(partition="contexts", round=100_000)
    np.testing.assert_allclose([last["visited"], last["early"]], [visited, early], atol=0.01)
    assert (process in ub.ProcessClass.C2, process in ub.ProcessClass.C1) == (
        not visited,
        not early,
    )


def test_the_ids_of_a_sample_identify_its_contexts():
    run = processes.Function(lambda round, key: 2**30 + round % 5).sample(20)
    assert (ub.diagnose(run).distinct, ub.diagnose(run.features).distinct) == (5, 1)


def test_the_plot_draws_each_curve_of_the_report():
    report = ub.diagnose(USERS, caps=[2, 9])
    stack, *axes = ub.plot.contexts(report)
    labels = [area.get_label() for area in stack.collections]
    assert labels == ["1 to 3", "4 to 15", "16 to 63", "64 to 255"]
    for ax, name in zip(axes, ["thinned", "visited", "early"], strict=True):
        np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], report[name])
    assert [line.get_label() for line in axes[0].lines] == ["2", "9"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ub.diagnose([]), ValueError, r"contexts must have a row per round.*\[0\]"),
        (lambda: ub.diagnose(np.zeros((3, 2, 2))), ValueError, r"a row per round.*\[3, 2, 2\]"),
        (lambda: ub.diagnose([1, 2], ids=[1]), ValueError, "2 contexts, but 1 ids"),
        (lambda: ub.diagnose([1, 2], cells=[1]), ValueError, "2 contexts, but 1 cells"),
        (lambda: ub.diagnose([1, 2], cells=-1), ValueError, "cells must be from 0"),
        (lambda: ub.diagnose([1, 2], caps=[0]), ValueError, "caps must be from 1"),
        (lambda: ub.diagnose([1, 2], quota=3), TypeError, "quota must be a function"),
        (lambda: ub.plot.contexts([1, 2]), TypeError, r"what ubjax.diagnose\(contexts\) returns"),
    ],
)
def test_an_error_names_the_bad_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()
