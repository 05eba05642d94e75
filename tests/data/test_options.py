"""The options of the table readers."""

import pandas as pd
import pytest

from ubjax import Log
from ubjax.envs import Classification


@pytest.mark.parametrize(
    ("option", "nearest"),
    [("sep", "separator"), ("encodng", "encoding"), ("lable", "label"), ("Drop", "drop")],
)
def test_unknown_option_is_named_before_the_file_is_opened(tmp_path, option, nearest):
    message = f"Classification.from_file has no option '{option}'; the nearest is '{nearest}'"
    with pytest.raises(TypeError, match=message):
        Classification.from_file(tmp_path / "absent.csv", **{option: "x"})


def test_frame_rejects_a_file_option():
    with pytest.raises(TypeError, match="from_frame has no option 'encoding'"):
        Classification.from_frame(pd.DataFrame({"label": [0, 1]}), "label", encoding="utf-8")


def test_costs_file_is_read_with_the_same_options(tmp_path):
    (tmp_path / "table.txt").write_text("x:label\n1,5:NA\n2,5:EU\n")
    (tmp_path / "costs.txt").write_text("label:ship:hold\nNA:0,5:2\nEU:3:1\n")
    options = {"separator": ":", "decimal": ",", "missing": [], "costs": tmp_path / "costs.txt"}
    env = Classification.from_file(tmp_path / "table.txt", "label", **options)
    assert (env.classes, env.costs.tolist()) == (("ship", "hold"), [[3, 1], [0.5, 2]])


@pytest.mark.parametrize("reader", ["from_file", "from_vowpal"])
def test_log_names_an_unknown_option(tmp_path, reader):
    (tmp_path / "log.vw").write_text("1:0:0.5 | x:1\n")
    with pytest.raises(TypeError, match="no option 'dorp'; the nearest is 'drop'"):
        getattr(Log, reader)(tmp_path / "log.vw", dorp="x")
