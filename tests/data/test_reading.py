"""Tables in the forms that real tools save give the expected features or a precise error."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

import ubjax as ub
from tests.harness import compute_standard_error
from ubjax.data.columns import Columns

from_file, from_frame = ub.envs.Classification.from_file, ub.envs.Classification.from_frame
CLEAN = """size,colour,unit,label
1.5,red,cm,b
?,blue,cm,a
3.5,,cm,b
2.0,red,cm,c
1.5,red,cm,a
"""
R_TABLE = r""""size" "colour" "unit" "label"
"1" 1.5 "red" "c, \"m\"" "b"
"2" NA "blue" "c, \"m\"" "a"
"3" 3.5 NA "c, \"m\"" "b"
"4" 2 "red" "c, \"m\"" "c"
"5" 1.5 "red" "c, \"m\"" "a"
"""
ARFF = """% A comment
@RELATION survey
@ATTRIBUTE size REAL
@ATTRIBUTE colour {red, blue}
@ATTRIBUTE unit string
@ATTRIBUTE label {a,b,c}
@DATA
""" + CLEAN.partition("\n")[2].replace(",,", ",?,")
NAMES = "size", "size is missing", "colour is missing", "colour=blue", "colour=red"
# The median size is 1.75.
FEATURES = [
    [0, 0, 0, 0, 1],
    [0.125, 1, 0, 1, 0],
    [1, 0, 1, 0, 0],
    [0.25, 0, 0, 0, 1],
    [0, 0, 0, 0, 1],
]
FRAME = pd.DataFrame(
    {
        "size": [1.5, None, 3.5, 2, 1.5],
        "colour": ["red", "blue", None, "red", "red"],
        "unit": "cm",
        "label": list("babca"),
    }
)


def assert_is_the_clean_table(env):
    assert env.reading.features == NAMES
    np.testing.assert_array_equal(env.features, FEATURES)
    assert env.classes == ("a", "b", "c")
    assert env.labels.tolist() == [1, 0, 1, 2, 0]
    assert env.ids.tolist() == [0, 1, 2, 3, 0]


def write_file(directory, content, name="table.csv"):
    (directory / name).parent.mkdir(exist_ok=True)
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory / name


SAVED_FORMS = {
    "clean": (CLEAN, {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "semicolons": (CLEAN.replace(",", ";"), {}),
    "bars": (CLEAN.replace(",", "|"), {}),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), {}),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2), {}),
    "blank line": (CLEAN.replace("\n", "\n  \n", 2), {}),
    "cp1252": (CLEAN.replace("cm", "\u20ac").encode("cp1252"), {}),
    "shift_jis": (CLEAN.replace("cm", "\u3001").encode("shift_jis"), {"encoding": "shift_jis"}),
    "spaces": (CLEAN.replace(",", " , "), {}),
    "quotes": (re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN), {}),
    "empty rows": (CLEAN.replace("\n", "\n\n,,,\n"), {}),
    "empty first row": (",,,\n" + CLEAN + ",\n", {}),
    "title": ("Survey of 2024\n\n" + CLEAN, {}),
    "padded title": ("Survey,,,\n,,,\n" + CLEAN, {}),
    "export details": ("Exported by,Ann,,\nRows,5,,\n\n" + CLEAN, {}),
    "comments": ("# a, b\n" * 3 + "# c\n" * 9 + CLEAN, {}),
    "group names": ("Shape,,Other,\n" + CLEAN, {}),
    "skip": ("a,b,c,d\n" + CLEAN, {"skip": 1}),
    "sep directive": ("sep=;\n" + CLEAN.replace(",", ";"), {}),
    "other sep directive": ("\ufeffsep=^\r\n" + CLEAN.replace(",", "^"), {}),
    "long separator": (CLEAN.replace(",", "::"), {"separator": "::"}),
    "commas in tsv": (CLEAN.replace(",", "\t").replace("cm", "c,m,1,2,3"), {}),
    "commas beside semicolons": (CLEAN.replace(",", ";").replace("cm", "c, m"), {}),
    "semicolons in cells": (CLEAN.replace("cm", "c;m;x;y;z"), {}),
    "space before quotes": (CLEAN.replace("cm", ' "c, m" '), {}),
    "line break in cells": (CLEAN.replace("cm", '"c\n""m"", x"'), {}),
    "inch marks": (CLEAN.replace("cm", '5" x'), {}),
    "ditto marks": (CLEAN.replace("cm", '"'), {}),
    "unclosed quotes": (CLEAN.replace("cm", '"c'), {}),
    "separator after data rows": (CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1), {}),
    "aligned": (CLEAN.replace(",,", ",NA,").replace(",", "   ").replace("\n", "\n "), {}),
    "write.table": (R_TABLE, {}),
    "write.table with commas": (
        R_TABLE.replace('" ', '",').replace(' "', ',"').replace(" NA", ",NA").replace("\\", '"'),
        {},
    ),
    "NUL padding": (CLEAN.replace("red", "red\0", 1), {}),
    "percent": (CLEAN.replace(".5", "50%").replace("2.0", "200%"), {}),
    "currency": (re.sub(r"\d\.\d", r"$\g<0>0", CLEAN), {}),
    "totals row": (CLEAN + "8.5,,,Total\n", {}),
    "short totals row": (CLEAN + "Total,8.5\n", {}),
    "units row": (CLEAN.replace("\n", "\n[kg],,,\n", 1), {}),
    "arff": (ARFF, {}),
    "last separator": (CLEAN.replace("\n", ",\n"), {}),
    "NA": (CLEAN.replace("?", "NA").replace(",,", ",N/A,"), {}),
    "custom missing marker": (CLEAN.replace("?", "-999"), {"missing": ["-999"]}),
    "index": (FRAME.to_csv(), {}),
    "utf-16": (CLEAN.encode("utf-16"), {}),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_saved_form_gives_the_clean_table(tmp_path, form):
    content, options = SAVED_FORMS[form]
    assert_is_the_clean_table(from_file(write_file(tmp_path, content), "label", **options))


def test_other_formats_give_the_clean_table(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        FRAME.to_excel(workbook, sheet_name="low", index=False, startrow=2, startcol=1)
        FRAME.to_excel(workbook, sheet_name="other")
    write_file(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz")
    write_file(tmp_path, CLEAN, "unit=m/t[1].csv")  # neither a partition nor a pattern
    for name in ("t.parquet", "t.xlsx", "t.csv.gz", "unit=m/t[1].csv"):
        assert_is_the_clean_table(from_file(tmp_path / name, "label"))
    assert_is_the_clean_table(from_file(tmp_path / "t.xlsx", "label", sheet="other"))
    for frame in (FRAME, FRAME.convert_dtypes(), FRAME.astype(object), FRAME.astype("category")):
        assert_is_the_clean_table(from_frame(frame, "label"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("label", "kind"), "no column 'label'; the columns are 'size', 'colour', 'u"),
        (CLEAN.replace("label", "Label"), "Did you mean 'Label'"),
        (CLEAN.replace("unit", "label"), "2 columns named 'label'"),
        (CLEAN.replace(",c\n", ",\n"), "column 'label', data row 4: the value is missing"),
        (CLEAN.replace("3.5", "inf"), "column 'size', data row 3: .* infinite"),
        (CLEAN.replace("3.5", '"1,2"'), r"data row 3: the value \('1,2'\) .* thousands"),
        (SAVED_FORMS["skip"][0], "no column 'label'.* set skip"),
        (CLEAN.encode("utf-16-le"), "set encoding"),
        (SAVED_FORMS["shift_jis"][0], "set encoding"),
        (CLEAN.replace(",c\n", ",NA\n"), r"\('NA'\) is missing. If 'NA' .* missing=\[\]"),
        (CLEAN.partition("\n")[2], "'column4', as the file has no header"),
        (CLEAN.replace("3.5,,", "3.5,"), "line 4 has 3 fields, expected 4"),
        (CLEAN.replace(",c\n", ",b.\n"), r"data row 4: the value \('b.'\) is nearly 'b'"),
        ("size,label\n1,a\n" + CLEAN, "a header in line 1, and a wider one"),
        (CLEAN + CLEAN, "data row 6: .* repeats the header"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "is empty"),
    ],
    ids=lambda value: "",
)
def test_an_invalid_table_is_reported_precisely(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        from_file(write_file(tmp_path, content), "label")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz"])
def test_a_file_that_does_not_match_its_extension_is_rejected(tmp_path, name):
    with pytest.raises(ValueError, match=r"cannot read .*t\."):
        from_file(write_file(tmp_path, CLEAN, name), "label")


def test_explicit_decimal_and_thousands_marks_are_applied():
    cells_by_mark = {
        ",": ["1,000.5", "2", "\u22121"],
        ".": ["1.000,5", "2", "-1"],
        " ": ["1\xa0000,5", "2", "-1"],
    }
    for mark, cells in cells_by_mark.items():
        frame = pd.DataFrame({"x": cells, "label": [0, 1, 0]})
        columns = Columns(frame, thousands=mark, decimal="." if mark == "," else ",")
        assert columns.read_numbers("x").tolist() == [1000.5, 2, -1]


def test_a_word_among_numbers_is_an_error_unless_there_are_few_values():
    frame = pd.DataFrame({"x": [*map(str, range(20)), "twenty"], "label": 0}).set_axis(range(5, 26))
    with pytest.raises(ValueError, match=r"the row with index 25: the value \('twenty'\)"):
        from_frame(frame, "label")
    assert len(from_frame(frame, "label", text="x").reading.features) == 21
    assert from_frame(frame, "label", drop="x").features.shape == (21, 0)
    assert len(from_frame(frame[-4:], "label").reading.features) == 4


def test_equivalent_unicode_text_is_one_value():
    words = ["caf\xe9 noir", "cafe\u0301\xa0noir", "A", "b"]
    env = from_frame(pd.DataFrame({"x": words, "label": words}), "label")
    assert (env.classes, env.ids.tolist()) == (("A", "b", words[0]), [0, 0, 1, 2])
    case_variants = pd.DataFrame({"label": ["Yes", "YES"]})
    assert from_frame(case_variants, "label", text="label").classes == ("YES", "Yes")


def test_labels_that_resemble_numbers_or_the_header_are_kept():
    frame = pd.DataFrame({"version": ["1.1", "1.10", "1.1"], "spam": ["spam", "ham", "ham"]})
    assert from_frame(frame, "version").classes == ("1.1", "1.10")
    assert from_frame(frame, "spam", drop="version").classes == ("ham", "spam")


def test_times_and_ids_never_become_many_features():
    size = 3000
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=size, freq="77min")
    frame = pd.DataFrame(
        {
            "time": times,
            "stamp": times.astype(str),
            "day": times.strftime("%d/%m/%Y"),
            "dotted": times.strftime("%d.%m.%Y"),
            "month_name": times.strftime("%b %d, %Y"),
            "order": [f"A-{n}" for n in range(size)],
            "customerid": rng.permutation(size),
            "X": np.arange(size) + 1,
            "user": rng.integers(500, size=size).astype(str).astype(object) + "u",
            "month": rng.choice(["may", "jun"], size),
            "label": np.arange(size) >= 1000,
        }
    )
    env = from_frame(frame, "label")
    assert {name.partition("=")[0] for name in env.reading.features} == {"user", "month"}
    assert env.features.shape == (size, 64 + 2)
    assert env.problem.num_ids == len(frame[["user", "month"]].drop_duplicates())
    assert env.classes == (False, True)
    assert "X" in from_frame(frame, "label", keep="X").reading.features
    assert from_frame(frame, "label", id="user").problem.num_ids == frame["user"].nunique()


def test_context_ids_are_computed_before_any_cast(tmp_path):
    rows = "1700000001,9007199254740993,007,a\n1700000002,9007199254740992,7,a\n0,1,7,b\n"
    path = write_file(tmp_path, "second,code,user,label\n" + rows)
    assert from_file(path, "label", drop=["code", "user"]).ids.tolist() == [0, 1, 2]
    assert from_file(path, "label", drop=["second", "user"]).ids.tolist() == [0, 1, 2]
    assert from_file(path, "label", id="user").ids.tolist() == [0, 1, 1]
    assert from_file(path, "user").classes == ("007", "7")


@pytest.mark.slow
def test_the_regret_does_not_depend_on_the_label_names(tmp_path):
    x = np.random.default_rng(0).random((300, 3))
    regrets = []
    for names in ([0, 1, 2], [1, 2, 3], [8, 9, 10], ["ant", "bee", "cat"], ["zero", "one", "two"]):
        pd.DataFrame(x).assign(label=np.array(names)[x.argmax(1)]).to_csv(tmp_path / "t.csv")
        env = from_file(tmp_path / "t.csv", "label")
        assert env.classes == tuple(sorted(names))
        regrets.append(ub.simulate(ub.LinUCB(), env, horizon=300, seeds=64).regret.values[0, :, -1])
    np.testing.assert_array_equal(regrets[:4], [regrets[0]] * 4)
    renumbered = regrets[4] - regrets[0]  # Ties are broken differently.
    assert abs(renumbered.mean()) < 4 * compute_standard_error(renumbered)


def simulate_uniform(env):
    options = {"record": ["action", "round_reward"], "rounds": "all", "seeds": 1}
    result = ub.simulate(ub.Uniform(), env, horizon=5, **options).squeeze()
    return result.action.values, result.round_reward.values, result.regret.values


def test_costs_and_reward_columns_give_the_expected_rewards(tmp_path):
    costs = write_file(tmp_path, "label,pass,check\nc,9,1\na,0,1\nb,4,2\n", "costs.csv")
    by_row = -np.array([[4, 2], [0, 1], [4, 2], [9, 1], [0, 1]])
    frame = FRAME.drop(columns="label").assign(**{"pass": by_row[:, 0], "check": by_row[:, 1]})
    for env in (
        from_file(write_file(tmp_path, CLEAN), "label", costs=costs, order="given"),
        from_frame(frame, rewards=["pass", "check"], order="given"),
    ):
        actions, rewards, regret = simulate_uniform(env)
        assert (env.classes, env.reading.features) == (("pass", "check"), NAMES)
        assert env.problem.reward_range == (-9, 0)
        np.testing.assert_array_equal(rewards, by_row[range(5), actions])
        np.testing.assert_array_equal(regret, np.cumsum(by_row.max(1) - rewards))
    with pytest.raises(ValueError, match="no row for the label 'c'"):
        from_frame(FRAME, "label", costs=pd.DataFrame(np.eye(2), ["a", "b"]))
    with pytest.raises(ValueError, match=r"the shape \[3, 3\], got \[2, 2\]"):
        from_frame(FRAME, "label", costs=np.eye(2))
    with pytest.raises(ValueError, match="'size', the row with index 1: the value is missing"):
        from_frame(FRAME, rewards=["size"])
    with pytest.raises(ValueError, match="given twice"):
        from_frame(FRAME, "label", drop="label")
    with pytest.raises(ValueError, match="ids or measurements"):
        from_frame(pd.DataFrame({"x": 0, "label": np.linspace(0, 1, 200)}), "label")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shape", "context_count"),
    [
        ("mushroom", (8124, 116), 8124),
        ("occupancy", (20560, 5), 19119),
        ("skin", (245057, 3), 51433),
    ],
)
def test_real_tables(data, name, shape, context_count):
    env = from_file(data / f"{name}.csv.gz", "label")
    assert (env.features.shape, env.problem.num_ids, len(env.classes)) == (shape, context_count, 2)


@pytest.mark.slow
def test_a_table_that_is_sorted_by_label_is_shuffled(data):
    env = from_file(data / "skin.csv.gz", "label")
    rewards = ub.simulate(ub.UCB1(), env, horizon=2000, seeds=8).reward[0, :, -1] / 2000
    assert 0.75 < rewards.mean() < 194_198 / 245_057 + 0.015


def test_threads_give_the_clean_table(monkeypatch):
    monkeypatch.setattr("ubjax.data.threads._MIN_PARALLEL_ROWS", 0)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    assert_is_the_clean_table(from_frame(FRAME, "label"))


def test_a_row_may_be_longer_than_a_parallel_block(tmp_path, monkeypatch):
    monkeypatch.setattr("ubjax.data.delimited._MIN_BLOCK_BYTES", 1)
    (tmp_path / "t.csv").write_text(CLEAN.replace("1.5,red,cm,b", f"1.5,red{' ' * 999},cm,b"))
    assert_is_the_clean_table(from_file(tmp_path / "t.csv", "label"))
