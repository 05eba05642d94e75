"""Summary rows are dropped, and data rows never are."""

import numpy as np
import pandas as pd
import pytest

import ubjax as ub
from ubjax.data.columns import Columns

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "site": np.repeat(["A", "B", "C"], 10),
        "x": RNG.normal(size=30).round(2),
        "visits": RNG.integers(100, size=30),
        "label": RNG.integers(2, size=30),
    }
)
NUMBERS = DATA.drop(columns="site")
SUMS, MEANS = dict(NUMBERS.sum()), dict(NUMBERS.mean().round(2))


def append_rows(frame, *rows):
    return pd.concat([frame, pd.DataFrame(rows)], ignore_index=True)


def add_subtotals(template):
    blocks = [
        append_rows(block, {"site": template.format(site), **block[list(SUMS)].sum()})
        for site, block in DATA.groupby("site")
    ]
    return append_rows(pd.concat(blocks), {"site": "Grand Total", **SUMS})


SUMMARISED = {
    "total": append_rows(DATA, {"site": "Total", **SUMS}),
    "colon": append_rows(DATA, {"site": "SUM:", **SUMS}),
    "mean": append_rows(DATA, {"site": "Average", **MEANS}),
    "mixed statistics": append_rows(DATA, {"site": "Total", **MEANS, "visits": SUMS["visits"]}),
    "several": append_rows(
        DATA, {"site": "Sum", **SUMS}, {"site": "Mean", **MEANS}, {"site": "Max", **NUMBERS.max()}
    ),
    "count": append_rows(DATA, {"site": "Count", **NUMBERS.count()}),
    "count after a maximum": append_rows(
        DATA, {"site": "Max", **NUMBERS.max()}, {"site": "count:", **NUMBERS.count()}
    ),
    "median": append_rows(DATA, {"site": "Median", **NUMBERS.median()}),
    "in a numeric column": append_rows(DATA, {"x": "Total", "visits": SUMS["visits"]}),
    "in the label": append_rows(DATA, {"label": "Total", "visits": SUMS["visits"]}),
    "keyword only": append_rows(DATA, {"site": "Total"}),
    "unnamed": append_rows(DATA, SUMS),
    "unnamed mean": append_rows(DATA, MEANS),
    "unknown word": append_rows(DATA, {"site": "Yhteensä", **SUMS}),
    "stale": append_rows(DATA, {"site": "Total", **(2 * NUMBERS.sum())}),
    "stale with a caption": append_rows(DATA, {"site": "Total of sites", **(2 * NUMBERS.sum())}),
    "first": pd.concat([pd.DataFrame([{"site": "All sites", **SUMS}]), DATA]),
    "subtotals": add_subtotals("Subtotal"),
    "named subtotals": add_subtotals("{} Total"),
}


@pytest.mark.parametrize("form", SUMMARISED)
def test_summary_rows_are_dropped(tmp_path, form):
    frame = SUMMARISED[form]
    frame.to_csv(tmp_path / "point.csv", index=False)
    frame.to_csv(tmp_path / "comma.csv", index=False, sep=";", decimal=",")
    tables = [Columns(frame), Columns.from_file(tmp_path / "point.csv", {})[0]]
    if frame["x"].dtype != object:  # pandas writes mixed columns with a decimal point
        tables.append(Columns.from_file(tmp_path / "comma.csv", {})[0])
    for columns in tables:
        assert columns.read_numbers("x").tolist() == DATA["x"].tolist()
        assert columns.read_labels("label").tolist() == DATA["label"].tolist()
        assert len(columns.summary_rows) == len(frame) - len(DATA)


def test_a_total_in_the_index_is_dropped():
    frame = NUMBERS.copy()
    frame.loc["Total"] = frame.sum()
    assert Columns.from_frame(frame, {})[0].summary_rows == ["Total"]


def test_a_total_is_found_among_data_rows_with_keywords():
    sites = ["Total", "average", "Shell"] * 10
    frame = append_rows(DATA.assign(site=sites), {"site": "Total", **SUMS})
    assert Columns(frame).summary_rows == [30]


@pytest.mark.parametrize("word", ["Total", "average", "All", "Max", "all of it"])
@pytest.mark.parametrize(
    "high", [pytest.param(2, marks=pytest.mark.slow), 5, pytest.param(100, marks=pytest.mark.slow)]
)
def test_data_rows_with_a_keyword_are_kept(word, high):
    rng = np.random.default_rng(high)
    for share in (0, 0, 0.1, 0.5):
        frame = pd.DataFrame(rng.integers(high, size=(40, 2)), columns=["x", "y"])
        frame["name"] = np.where(rng.random(40) < share, word, "other")
        frame.loc[rng.choice([0, 3, 20, 39, 39]), "name"] = word
        assert Columns(frame).summary_rows == []


def test_a_count_footer_does_not_become_a_class(tmp_path):
    rows = "".join(f"site {index},{index * 7 % 90},{'ab'[index % 2]}\n" for index in range(60))
    (tmp_path / "table.csv").write_text(f"name,x,label\n{rows}Count,60,60\n")
    env = ub.envs.Classification.from_file(tmp_path / "table.csv", "label")
    assert (env.classes, env.reading.summary_rows) == (("a", "b"), (61,))


@pytest.mark.parametrize("values", [{"visits": 30, "label": 1}, {"visits": 29, "label": 29}])
def test_a_row_named_count_that_does_not_count_the_rows_is_kept(values):
    frame = append_rows(DATA.drop(columns="x"), {"site": "Count", **values})
    assert Columns(frame).summary_rows == []


def test_a_growing_last_row_is_kept():
    for values in ([1, 2, 3], [0] * 9 + [5, 5], range(50), 2 ** np.arange(30)):
        assert Columns(pd.DataFrame({"x": values, "label": "a"})).summary_rows == []


def test_the_reading_names_the_dropped_rows():
    frame = pd.DataFrame({"label": [*"abab", "Total"], "x": [1, 5, 2, 4, 12]})
    reading = ub.envs.Classification.from_frame(frame, "label").reading
    assert "rows left out, as totals: 4" in repr(reading)


@pytest.mark.parametrize("row", [0, 29])
@pytest.mark.parametrize("name", ["All Saints", "Total Energies"])
@pytest.mark.parametrize("visits", [np.nan, 5000])
def test_an_unusual_row_whose_name_contains_a_keyword_is_kept(row, name, visits):
    frame = DATA.drop(columns="x").astype({"visits": float})
    frame["site"] = [f"company {index}" for index in range(30)]
    frame.loc[row, ["site", "visits"]] = name, visits
    assert Columns(frame).summary_rows == []


@pytest.mark.parametrize("rows", [[3], [0, 5], [4, 11]])
def test_an_average_rating_that_equals_the_mean_by_coincidence_is_kept(rows):
    values = [5.1, 3.9, 6.2, 5.1, 4.4, 5.8, 4.0, 5.1, 6.3, 4.6, 5.6, 5.1]
    frame = pd.DataFrame({"rating": ["good", "poor"] * 6, "x": values})
    frame.loc[rows, "rating"] = "average"
    assert Columns(frame).summary_rows == []


def test_a_keyword_is_found_among_many_distinct_cells():
    frame = pd.DataFrame({"name": [f"store {n}" for n in range(1200)], "x": np.arange(1200) % 7})
    total = pd.DataFrame({"name": ["Total"], "x": frame["x"].sum()})
    assert Columns(pd.concat([total, frame], ignore_index=True)).summary_rows == [0]
