"""Reading logs, and writing a simulation's own."""

import numpy as np
import pandas as pd
import pytest

import ubjax as ub

TABLE = "age,action,reward,propensity\n20,b,1,0.5\n40,a,0,0.25\n30,b,0.5,1\n"
LINES = """2:-1:0.5 |user age:20 city=Oslo |item:2 new

1:0:0.25 'second|user age:40 city:Rome
1 2:-0.5:1 |user age:10 age:20 city=Oslo |item new:0.5
"""


@pytest.mark.parametrize("header", ["action,reward", "Action,REWARD"])
def test_a_table_gives_the_expected_arrays(tmp_path, header):
    (tmp_path / "log.csv").write_text(TABLE.replace("action,reward", header))
    log = ub.Log.from_file(tmp_path / "log.csv", names=["c", "b", "a"])
    assert log.features.tolist() == [[0], [1], [0.5]]
    assert (log.actions.tolist(), log.rewards.tolist()) == ([1, 2, 1], [1, 0, 0.5])
    assert log.propensities.tolist() == [0.5, 0.25, 1]
    assert log.problem.num_actions == 3


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("0", "above 0"),
        ("-0.1", "above 0"),
        ("25", "at most 1"),
        ("", "missing"),
        ("high", "not a number"),
    ],
)
def test_an_invalid_propensity_is_reported_by_row(tmp_path, cell, message):
    (tmp_path / "log.csv").write_text(TABLE.replace("0.25", cell))
    with pytest.raises(ValueError, match=f"'propensity', data row 2: .*{message}"):
        ub.Log.from_file(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"propensities": [0.5, 0]}, r"above 0 and at most 1, got 0 at index \[1\]"),
        ({"rewards": [0, np.nan]}, r"NaN, got nan at index \[1\]"),
        ({"actions": [0]}, "same number of rows"),
        ({"actions": [0, 0]}, "only the action 0"),
        ({"names": [1, 2]}, "has 0 at index 0"),
        ({"reward_range": (0, 0.5)}, "must lie in"),
        ({"mask": [[1, 0], [1, 0]]}, "index 1 was not available"),
    ],
)
def test_invalid_arrays_are_rejected(changes, message):
    arrays = {"features": None, "actions": [0, 1], "rewards": [0, 1], "propensities": [0.5, 0.5]}
    with pytest.raises(ValueError, match=message):
        ub.Log(**arrays | changes)


def test_vowpal_wabbit_lines_give_the_expected_arrays(tmp_path):
    (tmp_path / "log.vw").write_text("\ufeff" + LINES, "utf-8", newline="\r\n")
    log = ub.Log.from_vowpal(tmp_path / "log.vw", names=3, scale=False)
    assert log.reading.features == ("item^new", "user^age", "user^city=Oslo", "user^city=Rome")
    assert log.features.tolist() == [[2, 20, 1, 0], [0, 40, 0, 1], [0.5, 30, 1, 0]]
    assert (log.names, log.actions.tolist()) == ((1, 2, 3), [1, 0, 1])
    assert (log.rewards.tolist(), log.propensities.tolist()) == ([1, 0, 0.5], [0.5, 0.25, 1])
    assert log.mask.tolist() == [[1, 1, 1], [1, 1, 1], [1, 1, 0]]


def test_rare_words_do_not_become_thousands_of_features(tmp_path):
    lines = (
        f"{1 + n % 2}:0:0.5 | word{n} user={n} often:{n % 3} zip={n // 2 % 2}\n"
        for n in range(2000)
    )
    (tmp_path / "log.vw").write_text("".join(lines))
    features = ub.Log.from_vowpal(tmp_path / "log.vw").reading.features
    assert {"often", "zip=0", "zip=1"} <= set(features)
    assert len(features) <= 256


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1:0:0 | a", "above 0 and at most 1"),
        ("1:0:1.5 | a", "above 0 and at most 1"),
        ("1:0 | a", "expected action:cost:probability"),
        ("| a", "expected action:cost:probability"),
        ("1:0:0,5 | a", "'0,5' is not a finite number"),
        ("1:0:0.5 | a:1,5", "'1,5' is not a finite number"),
        ("1:0:0.5 | a:nan", "'nan' is not a finite number"),
        ("shared | a", "--cb_adf"),
    ],
)
def test_an_invalid_line_is_reported_by_number(tmp_path, line, message):
    (tmp_path / "log.vw").write_text(f"2:0:0.5 | a\n\n{line}\n")
    with pytest.raises(ValueError, match=f"line 3: .*{message}"):
        ub.Log.from_vowpal(tmp_path / "log.vw")


def test_a_simulated_log_matches_the_run_and_round_trips_through_a_file(tmp_path):
    rng = np.random.default_rng(0)
    features, labels = rng.random((200, 2)), rng.choice(["no", "yes", "maybe"], 200)
    table = ub.envs.Classification(features, labels, "given", ids=np.arange(200) % 7)
    env, learner = ub.envs.Masked(table, 0.7), ub.EpsilonGreedy(ub.models.Constant(), 0.3)
    log = ub.simulate_log(learner, env, horizon=200, seed=5)
    assert log.names == table.classes
    np.testing.assert_allclose(log.features, features, rtol=1e-6)
    np.testing.assert_array_equal(log.rewards, np.array(log.names)[log.actions] == labels)
    np.testing.assert_array_equal(log.ids, np.arange(200) % 7)
    explored = log.propensities < 0.2
    np.testing.assert_allclose(log.propensities[explored], 0.3 / log.mask[explored].sum(1), 1e-5)

    log.to_frame().to_csv(tmp_path / "log.csv", index=False)
    available = [f"available_{name}" for name in log.names]
    reloaded = ub.Log.from_file(tmp_path / "log.csv", id="id", available=available, scale=False)
    pd.testing.assert_frame_equal(reloaded.to_frame(), log.to_frame())


@pytest.mark.parametrize("learner", [ub.ThompsonBeta(), ub.ExpInf()])
def test_a_learner_without_probabilities_is_rejected(learner):
    with pytest.raises(ValueError, match=f"{type(learner).__name__} does not know the probability"):
        ub.simulate_log(learner, ub.envs.Bernoulli([0.2, 0.7]), horizon=10)
