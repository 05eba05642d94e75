"""Columns of a log that follow from its action or reward, and contexts that only look so."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import ubjax as ub

CLICK_RATES, PRICES = np.array([0.1, 0.3, 0.5]), np.array([9.5, 24.0, 15.0])


def sample_actions(rng, greedy, epsilon, action_count=3):
    probabilities = epsilon / action_count + (1 - epsilon) * np.eye(action_count)[greedy]
    actions = np.sum(probabilities.cumsum(1)[:, :-1] < rng.random((len(greedy), 1)), 1)
    return actions, probabilities[np.arange(len(greedy)), actions]


def make_frame(row_count=3000, epsilon=0.6, click_rates=CLICK_RATES, seed=0):
    """The logging policy follows `age`. `click_rates` is [action] or [segment, action]."""
    rng = np.random.default_rng(seed)
    age, segment = rng.uniform(20, 80, row_count), rng.integers(3, size=row_count)
    actions, propensities = sample_actions(rng, np.digitize(age, [40, 60]), epsilon)
    clicks = rng.random(row_count) < np.broadcast_to(click_rates, (3, 3))[segment, actions]
    columns = {"age": age, "segment": segment, "action": actions, "reward": clicks.astype(int)}
    return pd.DataFrame(columns | {"propensity": propensities})


REWARD_LEAKS = {
    "revenue": lambda frame, rng: frame.reward * rng.exponential(20, len(frame)),
    "some_sales": lambda frame, rng: (
        frame.reward * (rng.random(len(frame)) < 0.3) * rng.random(len(frame))
    ),
    "dwell_time": lambda frame, rng: rng.exponential(2 + 30 * frame.reward),
    "missing_unless_clicked": lambda frame, rng: np.where(
        frame.reward, rng.random(len(frame)), np.nan
    ),
    "outcome": lambda frame, rng: np.where(frame.reward, "clicked", "ignored"),
    "status": lambda frame, rng: np.where(
        frame.reward, rng.choice(["cart", "sale"], len(frame)), "left"
    ),
    "noisy": lambda frame, rng: frame.reward + rng.normal(0, 0.3, len(frame)),
    "cost": lambda frame, rng: -2.5 * frame.reward,
}
OTHER_LEAKS = {
    "price": ("action", lambda frame: PRICES[frame.action]),
    "title": ("action", lambda frame: np.array(["hat", "mug", "pen"])[frame.action]),
    "on_sale": ("action", lambda frame: frame.action == 1),
    "discounted": ("action", lambda frame: PRICES[frame.action] * (1 - frame.segment / 7)),
    "matches": ("action", lambda frame: frame.action == frame.segment),
    "p": ("propensity", lambda frame: frame.propensity),
    "weight": ("propensity", lambda frame: (1 / frame.propensity).round(2)),
}


def assert_left_out(frame, name, values, cause):
    log, expected = ub.Log.from_frame(frame.assign(**{name: values})), ub.Log.from_frame(frame)
    assert dict(log.reading.columns)[name] == f"left out, as it follows from the {cause}"
    assert {feature_name.partition("=")[0] for feature_name in log.reading.features} == {
        "age",
        "segment",
    }
    np.testing.assert_array_equal(log.features, expected.features)
    np.testing.assert_array_equal(log.ids, expected.ids)


@pytest.mark.parametrize("click_rates", [CLICK_RATES, 0.1 + 0.6 * np.eye(3)])
@pytest.mark.parametrize("name", REWARD_LEAKS)
def test_a_column_that_follows_from_the_reward_is_left_out(name, click_rates):
    frame = make_frame(click_rates=click_rates)
    assert_left_out(frame, name, REWARD_LEAKS[name](frame, np.random.default_rng(1)), "reward")


@pytest.mark.parametrize("name", OTHER_LEAKS)
def test_a_column_that_follows_from_the_action_is_left_out(name):
    frame, (cause, compute) = make_frame(), OTHER_LEAKS[name]
    assert_left_out(frame, name, compute(frame), cause)


@pytest.mark.parametrize(
    "options",
    [
        {"row_count": 40},
        {"epsilon": 0.02},
        pytest.param({"row_count": 150_000, "click_rates": 0.0001}, marks=pytest.mark.slow),
    ],
)
def test_exact_leaks_are_found_with_few_rows_little_exploration_or_rare_clicks(options):
    frame = make_frame(**options)
    assert_left_out(frame, "price", PRICES[frame.action], "action")
    revenue = REWARD_LEAKS["revenue"](frame, np.random.default_rng(1))
    assert_left_out(frame, "revenue", revenue, "reward")


def test_a_revenue_column_does_not_bias_the_doubly_robust_estimate():
    frame = make_frame(click_rates=np.array([0.05, 0.05, 0.3]))
    frame["revenue"] = frame.reward * np.random.default_rng(1).uniform(10, 11, len(frame))
    estimate = ub.evaluate(ub.Log.from_frame(frame), 2).loc["doubly_robust"]
    assert estimate["low"] < 0.3 < estimate["high"]
    kept = ub.Log.from_frame(frame, keep="revenue")
    assert "revenue" in kept.reading.features
    biased = ub.evaluate(kept, 2).loc["doubly_robust"]
    assert biased["value"] < 0.2 < 0.3 < biased["high"]  # The interval allows for the disagreement.


@pytest.mark.parametrize("epsilon", [0, 0.01, 0.2, 1])
@pytest.mark.parametrize("row_count", [20, 150, 3000])
@pytest.mark.parametrize("greedy", ["correct", "constant", "width"])
def test_a_labelled_table_retains_every_column(greedy, row_count, epsilon):
    iris, rng = datasets.load_iris(), np.random.default_rng(row_count)
    rows = rng.integers(150, size=row_count)
    frame, labels = pd.DataFrame(iris.data[rows], columns=list("abcd")), iris.target[rows]
    frame = frame.assign(species=labels, is_setosa=labels == 0)
    choices = {"correct": labels, "constant": 0 * labels, "width": np.digitize(frame.b, [2.9, 3.2])}
    actions, propensities = sample_actions(rng, choices[greedy], epsilon)
    frame = frame.assign(action=actions, reward=actions == labels, propensity=propensities)
    assert "left out" not in str(ub.Log.from_frame(frame, names=3).reading)


def test_a_context_that_gives_most_of_the_reward_is_retained():
    frame, rng = make_frame(), np.random.default_rng(1)
    frame["reward"] = frame.age + frame.action / 2 + rng.normal(0, 0.5, len(frame))
    assert "age" in ub.Log.from_frame(frame).reading.features
    frame["copy"] = frame.reward + rng.normal(0, 0.5, len(frame))
    with pytest.raises(ValueError, match=r"but column 'copy' nearly equals the reward[^;]*keep"):
        ub.Log.from_frame(frame)


@pytest.mark.parametrize("epsilon", [0, 0.002])
@pytest.mark.parametrize("error_rate", [0.5, 1])
def test_a_context_that_marks_all_of_a_greedy_policys_errors_is_retained(epsilon, error_rate):
    rng = np.random.default_rng(0)
    odour = rng.integers(9, size=1000)
    labels = (odour + ((odour == 0) & (rng.random(1000) < error_rate))) % 3
    actions, propensities = sample_actions(rng, odour % 3, epsilon)
    assert ub.Log(odour[:, None], actions, actions == labels, propensities).features.shape[1] == 1


@pytest.mark.parametrize("context_count", [8, 150, 30_000])
def test_the_context_of_the_minimum_continuous_reward_is_not_a_sentinel(context_count):
    rng = np.random.default_rng(0)
    rows, actions = rng.permutation(30_000) % context_count, rng.integers(2, size=30_000)
    features, rewards = rng.random((context_count, 1)), rng.random((context_count, 2))
    assert len(ub.Log(features[rows], actions, rewards[rows, actions], [0.5] * 30_000)) == 30_000


def test_users_who_each_keep_one_action_are_not_leaks():
    frame, rng = make_frame(200, epsilon=1), np.random.default_rng(1)
    frame = frame.assign(income=rng.random(200)).iloc[rng.integers(200, size=10_000)]
    frame["reward"] = rng.random(len(frame)) < CLICK_RATES[frame.action]
    assert "left out" not in str(ub.Log.from_frame(frame).reading)


@pytest.mark.parametrize("row_count", [40, 3000])
def test_propensities_that_are_all_too_small_flag_no_column(row_count):
    frame = make_frame(row_count, epsilon=1).assign(propensity=0.1)
    assert "left out" not in str(ub.Log.from_frame(frame).reading)


def test_an_unexplained_dependence_on_the_action_names_the_column():
    frame = make_frame()
    frame["score"] = np.random.default_rng(1).normal(frame.action)
    with pytest.raises(ValueError, match="but column 'score' varies with the action"):
        ub.Log.from_frame(frame)
    assert "score" in ub.Log.from_frame(frame, keep=["score"]).reading.features
    assert "score" not in ub.Log.from_frame(frame, drop=["score"]).reading.features


def test_arrays_are_used_as_given_so_a_leak_is_an_error():
    frame = make_frame()
    features = frame[["age"]].assign(price=PRICES[frame.action])
    outcomes = frame.action, frame.reward, frame.propensity
    with pytest.raises(ValueError, match="column 'price' follows from the action"):
        ub.Log(features, *outcomes)
    with pytest.raises(ValueError, match="column 1 follows from the action"):
        ub.Log(features.to_numpy(), *outcomes)
    assert ub.Log(features.to_numpy(), *outcomes, keep=1).features.shape == (3000, 2)
    with pytest.raises(ValueError, match="keep has 'prize'"):
        ub.Log(features, *outcomes, keep="prize")


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["bts", "random"])
def test_the_open_bandit_logs_retain_user_features_and_drop_item_features(data, policy):
    frame = pd.read_csv(data / f"obd_men_{policy}.csv.gz")
    frame = frame.merge(pd.read_csv(data / "obd_men_items.csv.gz"), on="item_id")
    log = ub.Log.from_frame(frame, action="item_id", reward="click", propensity="propensity_score")
    leaks = [name for name, treatment in log.reading.columns if "follows from" in treatment]
    assert leaks == [f"item_feature_{index}" for index in range(4)]


def test_a_context_under_which_every_action_succeeds_is_not_silently_left_out():
    frame, rng = make_frame(), np.random.default_rng(1)
    frame["credit"] = (rng.random(len(frame)) < 0.3) * rng.exponential(20, len(frame))
    frame.loc[frame.credit > 0, "reward"] = 1
    with pytest.raises(ValueError, match=r"'credit' has one value.* keep"):
        ub.Log.from_frame(frame)


def test_a_log_randomised_by_user_retains_the_attributes_of_users():
    rng = np.random.default_rng(0)
    users = pd.DataFrame(
        rng.integers([60, 30, 2], size=(250, 3)), columns=["age", "city", "action"]
    )
    frame = users.sample(5000, replace=True, random_state=0).reset_index(names="user_id")
    frame = frame.assign(reward=rng.integers(2, size=5000), propensity=0.5)
    for option in ("id", "drop"):
        assert ub.Log.from_frame(frame, **{option: "user_id"}).reading.features == ("age", "city")
    log = ub.Log(frame[["age", "city"]], frame.action, frame.reward, frame.propensity)
    assert log.features.shape == (5000, 2)
