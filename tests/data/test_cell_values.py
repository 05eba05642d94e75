"""Numbers, missing values and labels are parsed to what their writer meant, or raise an error."""

import numpy as np
import pandas as pd
import pytest

import ubjax as ub
from ubjax.data.columns import Columns


def make_columns(cells, **options):
    return Columns(pd.DataFrame({"x": cells, "other": "k"}), **options)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["92%", "6 %", "-0.5%"], [0.92, 0.06, -0.005]),
        (["12,5\xa0%", "0"], [0.125, 0]),
        (["$1,200", "$35", "-$4", "($7)", "$-2"], [1200, 35, -4, -7, -2]),
        (["1.234,50 €", "12,00 €", "(3,00 €)"], [1234.5, 12, -3]),
        (["EUR 1059", "EUR 167"], [1059, 167]),
        (["R$ 5,90", "R$ 10"], [5.9, 10]),
        (["72kg", "80.5 kg", "61 KG"], [72, 80.5, 61]),
        (["1 year", "12 years"], [1, 12]),
        (["3 apples", "12 apples"], [3, 12]),
        (["-3°C", "21.5°C"], [-3, 21.5]),
        (['15"', '13.3"'], [15, 13.3]),
        (["1,234,567", "618"], [1234567, 618]),
        (["1.234.567", "5.150"], [1234567, 5150]),
        (["12,34,567.5", "1"], [1234567.5, 1]),
        (["1'234.5", "7-", "\u22122"], [1234.5, -7, -2]),
        (["1 234,5", "1,5e3"], [1234.5, 1500]),
        (["5.150", "1.442"], [5.15, 1.442]),
        (["0.150", "618"], [0.15, 618]),
    ],
)
def test_quantities_are_parsed(cells, expected):
    np.testing.assert_allclose(make_columns(cells).read_typed("x"), expected, rtol=1e-15)


@pytest.mark.parametrize(
    "cells",
    [
        ["4G", "5G"],
        ["1st", "2nd"],
        ["12B", "14B"],
        ["SKU 1", "SKU 2"],
        ["1-5", "6-10"],
        ["1.2.3", "1.2.4"],
        ["01.02.2024", "02.02.2024"],
        ["08:00", "12:00"],
        ["12 Main", "5 High"],
        ["500MB", "1GB"] * 10,
    ],
)
def test_codes_stay_text(cells):
    assert make_columns(cells).read_typed("x").tolist() == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["72kg", "80kg", "160lb"], r"'160lb'.* different unit from '72kg'"),
        (["$5", "$6", "€7"], r"'€7'.* different unit"),
        (["5%", "6%", "0.07"], r"'0.07'.* different unit"),
        (["5 m", "6 m", "7 ms"], r"'7 ms'.* different unit"),
        (["5.150", "618"], r"'5.150'.* either 5.15 or 5150: set decimal"),
        (["5.150 €", "618 €"], "either 5.15 or 5150"),
        (["1,200", "618"], "either 1.2 or 1200"),
        (["1.5", "2.5", "3,5"], r"'3,5'.* decimal"),
    ],
)
def test_ambiguous_numbers_are_errors(cells, message):
    with pytest.raises(ValueError, match=message):
        make_columns(cells).read_typed("x")


def test_options_and_other_columns_resolve_an_ambiguous_mark():
    cells = ["5.150", "618"]
    assert make_columns(cells, decimal=".").read_numbers("x").tolist() == [5.15, 618]
    assert make_columns(cells, decimal=",").read_numbers("x").tolist() == [5150, 618]
    assert make_columns(cells, thousands=".").read_numbers("x").tolist() == [5150, 618]
    german = Columns(pd.DataFrame({"x": cells, "y": ["0,5", "1"], "z": ["1,200", "3"]}))
    assert (german.read_numbers("x")[0], german.read_numbers("z")[0]) == (5150, 1.2)
    english = Columns(pd.DataFrame({"x": ["1,200", "3"], "y": ["0.5", "1"]}))
    assert english.read_numbers("x")[0] == 1200


@pytest.mark.parametrize("marker", ["-9999", -9999, -9999.0, "-9999.0", ["NA", -9999]])
@pytest.mark.parametrize(
    "cells",
    [[1, -9999], [1.0, -9999.0], ["1", "-9999"], ["1", "-9999.00"], ["1,0", "-9999,0"]],
)
def test_a_numeric_missing_marker_matches_in_any_type(cells, marker):
    assert make_columns(cells, missing=marker).read_typed("x").isna().tolist() == [False, True]


def test_a_missing_marker_matches_in_float32():
    columns = make_columns(np.float32([1, -999.9]), missing=["-999.9"])
    assert columns.read_typed("x").isna().tolist() == [False, True]


def test_na_can_be_a_label():
    assert make_columns(["EU", "NA"], missing=[]).read_labels("x").tolist() == ["EU", "NA"]


def test_spellings_of_yes_and_no_are_merged():
    cells = ["Y", "Y", "y", "yes", "N", "N", "n", "NO"]
    assert make_columns(cells).read_labels("x").tolist() == list("YYYYNNNN")


def test_other_labels_that_differ_in_case_need_the_text_option():
    with pytest.raises(ValueError, match=r"\('m'\) is nearly 'M'.* text"):
        make_columns(list("MMFm")).read_labels("x")
    assert make_columns(list("aAbB")).read_labels("x", "x").tolist() == list("aAbB")
    assert make_columns(list("abcdeABCDE")).read_labels("x").tolist() == list("abcdeABCDE")


@pytest.mark.parametrize(
    "cells",
    [
        ["a;b", "a", "c"],
        ["a|b", "b|c"],
        ["a; b", "c"],
        ["a, b", "b", "a"],
        ["1,2", "2", "1"],
        ["a b", "b", "a"],
        ["a b", "b c", "a c", "a b c"],
        ["1 4 7", "4 9", "2 4"],
        ["1,4,7", "4,9", "2,4", "3"],
        ["['a','b']", "['a']"],
        ['["a", "b"]', "[]"],
        ["{a,b}", "{c}"],
        [["a", "b"], ["a"]],
        [("a", "b"), ("a",)],
        [(1, 2), (1,)],
        [{"a", "b"}, {"a"}],
        [np.array(["a", "b"], object), np.array(["c"], object)],
        [np.array([1, 2]), np.array([3])],
    ],
)
def test_lists_of_labels_are_errors(cells):
    columns = make_columns(cells)
    with pytest.raises(ValueError, match=r"index 0.* is a list of labels"):
        columns.read_labels("x")
    assert len(set(columns.read_labels("x", text="x"))) == len(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["Salem, OR", "Portland, OR", "Portland, ME"],
        ["good", "very good", "bad", "very bad"],
        ["red hat", "red cap", "big red hat", "big red cap", "tan hat", "tan cap", "big tan hat"],
        ["Oslo Rome", "Rome Oslo", "Rome Bern", "Bern Rome"],
        ["1 2", "2 3"],
        ["10 1", "10 2", "10 2 5"],
        ["red|S", "red|M", "blue|S"],
        ["[0,10]", "(10,20]"],
        ["email", "sms", "email+sms"],
        ["5%", "10%"],
    ],
)
def test_single_labels_may_contain_separators(cells):
    assert make_columns(cells).read_labels("x").tolist() == cells


def test_three_decimals_beside_a_zero_or_a_sentinel_are_not_ambiguous():
    assert make_columns(["5.150", "0", "-1"]).read_numbers("x").tolist() == [5.15, 0, -1]


def test_a_few_version_numbers_are_categories():
    cells = ["1.1", "1.10", "2.0.1"]
    assert make_columns(cells).read_typed("x").tolist() == cells


@pytest.mark.parametrize("unit", ["V", "mpg", " sq ft", "mg/dL", "lbs.", "kg/m2", "k", "M", "y"])
def test_a_suffix_of_many_distinct_numbers_is_a_unit(unit):
    values = [1.5 * index for index in range(12)]
    assert make_columns([f"{value}{unit}" for value in values]).read_numbers("x").tolist() == values


def test_amounts_in_thousands_are_a_feature():
    frame = pd.DataFrame({"salary": [f"${12 + 3 * index}k" for index in range(40)], "label": 0})
    env = ub.envs.Classification.from_frame(frame, "label", scale=False)
    assert env.features[:, 0].tolist() == list(range(12, 132, 3))


@pytest.mark.parametrize("template", ["{}B", "{:03}K"])
def test_numbers_with_another_letter_or_leading_zeros_are_codes(template):
    codes = [template.format(index) for index in range(12)]
    assert make_columns(codes).read_typed("x").tolist() == codes


def test_numbers_with_different_suffixes_are_text():
    codes = [f"{index}{('AB', 'CD')[index % 2]}" for index in range(12)]
    assert make_columns(codes).read_typed("x").tolist() == codes


def test_numeric_lists_are_errors_even_with_a_decimal_comma():
    with pytest.raises(ValueError, match="is a list of labels"):
        make_columns(["1,4,7", "4,9", "2,4"], decimal=",").read_labels("x")


def test_labels_with_digit_groups_are_not_lists():
    labels = make_columns(["500", "1 500", "500 000", "1 500 000"]).read_labels("x")
    assert labels.tolist() == [500, 1500, 500_000, 1_500_000]


def test_labels_with_decimal_commas_are_not_lists():
    labels = make_columns(["1", "1,5", "4", "4,5", "5"], decimal=",").read_labels("x")
    assert labels.tolist() == [1, 1.5, 4, 4.5, 5]
