"""What `simulate` and `final_states` return."""

import hashlib
import json
import math
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests.paths import ROOT
from ubjax import memory

ARMS = ub.envs.Bernoulli([0.25, 0.75])
HORIZON, SEED_COUNT = 50, 6
MEANS = np.random.default_rng(0).uniform(size=(HORIZON, 3))
CONTEXTS = np.arange(HORIZON)[:, None] % 4 * np.array([[1.0, -2.0]])
ALL_RECORDS = [
    *("realised_regret", "hindsight_regret", "realised_hindsight_regret"),
    *("action", "probability", "context_id", "features", "plays"),
]


class FixedAction(ub.Learner):
    action: int
    noise = None

    def init(self, key):
        return jnp.int32(0)

    def act(self, plays, observation, noise):
        return plays, ub.Decision(action=self.action)

    def update(self, plays, observation, decision, reward):
        return plays + 1

    def diagnostics(self, plays, decision):
        return {"plays": plays}


def simulate_uniform(**options):
    return ub.simulate(ub.Uniform(), ARMS, **{"horizon": 100, "seeds": 1, **options})


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.fixture(scope="module")
def scripted():
    """Uniform play, and each fixed action, which gives that action's reward in each round."""
    learners = {"uniform": ub.Uniform()} | {f"always {a}": FixedAction(a) for a in range(3)}
    env = ub.envs.Scripted(CONTEXTS, MEANS)
    options = {"record": ALL_RECORDS, "rounds": "all", "batch_size": 4}
    return ub.simulate(learners, env, horizon=HORIZON, seeds=SEED_COUNT, seed=2**70, **options)


@pytest.fixture(params=["mean", "realised"])
def action_values(request, scripted):
    """The prefix of the metrics' names, and the means or rewards: [actions, seeds, rounds]."""
    if request.param == "mean":
        return "", np.broadcast_to(MEANS.T[:, None], (3, SEED_COUNT, HORIZON))
    return "realised_", np.diff(scripted.reward[1:], prepend=0)


def select_played(values, result):
    return np.take_along_axis(values, result.action.values[:1], 0)[0]


def test_reward_sums_the_rewards_of_the_played_actions(scripted):
    rewards = np.diff(scripted.reward[1:], prepend=0)
    assert set(rewards.ravel()) == {0, 1}
    assert_close(scripted.reward[0], select_played(rewards, scripted).cumsum(-1))


def test_regret_is_against_each_rounds_best_mean(scripted, action_values):
    prefix, values = action_values
    best = values[MEANS.argmax(1), :, np.arange(HORIZON)].T
    assert_close(
        scripted[f"{prefix}regret"][0], (best - select_played(values, scripted)).cumsum(-1)
    )


def test_hindsight_regret_is_against_the_best_fixed_action_so_far(scripted, action_values):
    prefix, values = action_values
    expected = values.cumsum(-1).max(0) - select_played(values, scripted).cumsum(-1)
    assert_close(scripted[f"{prefix}hindsight_regret"][0], expected)


def test_per_round_values_are_those_of_the_recorded_round(scripted):
    assert_close(scripted.features, np.broadcast_to(CONTEXTS, scripted.features.shape))
    assert (scripted.context_id == (scripted["round"] - 1) % 4).all()
    assert (scripted.action.sel(learner="always 2") == 2).all()
    assert_close(scripted.probability[0], 1 / 3)


def test_diagnostics_are_read_after_the_update(scripted):
    assert (scripted.plays[1:] == scripted["round"]).all()


def test_the_labels_of_recorded_diagnostics_are_stored(scripted):
    class Labelled(FixedAction):
        @property
        def diagnostic_labels(self):
            return {"plays": (f"action {self.action}",), "unrecorded": ("unused",)}

    learners = {"labelled": Labelled(ub.Sweep([1, 0])), "unlabelled": FixedAction(0)}
    result = ub.simulate(learners, ARMS, horizon=2, seeds=1, record="plays")
    assert json.loads(result.diagnostic_labels) == {"labelled": {"plays": ["action 1"]}}
    assert "diagnostic_labels" not in scripted.attrs


def test_a_record_that_a_learner_lacks_is_nan(scripted):
    assert scripted.plays[0].isnull().all()
    assert scripted.probability[1:].isnull().all()


def test_dimensions_are_learner_seed_and_round(scripted):
    assert scripted.regret.dims == ("learner", "seed", "round")
    assert scripted.features.dims == ("learner", "seed", "round", "features_0")
    assert list(scripted.learner) == ["uniform", "always 0", "always 1", "always 2"]
    assert list(scripted.seed) == list(range(SEED_COUNT))
    assert set(simulate_uniform().data_vars) == {"regret", "reward"}


def test_attributes_hold_the_configuration(scripted):
    assert scripted.horizon == HORIZON
    assert int(scripted.root_seed) == 2**70
    assert json.loads(scripted.learners)["always 1"] == {"type": "FixedAction", "action": 1}
    assert json.loads(scripted.environment)["means"] == MEANS.tolist()
    assert json.loads(scripted.batch_sizes)["uniform"] == 4
    assert json.loads(scripted.versions)["jax"] == jax.__version__


@pytest.mark.parametrize("horizon", [1, 2, 17, 199, 100_003])
def test_default_rounds_are_few_and_end_at_the_horizon(horizon):
    rounds = simulate_uniform(horizon=horizon)["round"].values
    assert (rounds[0], rounds[-1]) == (1, horizon)
    assert (np.diff(rounds) > 0).all()
    assert min(horizon, 200) <= len(rounds) <= 300


@pytest.mark.parametrize(
    ("rounds", "expected"),
    [(1, [100]), (4, [25, 50, 75, 100]), ([30, 2, 30], [2, 30, 100]), (500, range(1, 101))],
)
def test_chosen_rounds_are_sorted_and_end_at_the_horizon(rounds, expected):
    assert list(simulate_uniform(rounds=rounds)["round"]) == list(expected)


@pytest.mark.parametrize(("progress", "is_shown"), [(True, True), (False, False), (None, False)])
def test_off_a_terminal_the_progress_bar_shows_only_on_request(
    capsys, monkeypatch, progress, is_shown
):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)  # The notebook tests import it.
    simulate_uniform(progress=progress)
    assert ("Uniform" in capsys.readouterr().err) == is_shown


def test_on_a_terminal_the_progress_bar_shows_by_default(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    simulate_uniform()
    assert "Uniform" in capsys.readouterr().err


def test_final_states_are_those_of_the_simulated_run():
    options = {"horizon": 40, "seeds": [5, 0, 9]}
    actions = ub.simulate(ub.UCB1(), ARMS, record="action", rounds="all", **options).action[0]
    pulls = ub.final_states(ub.UCB1(), ARMS, **options).pulls
    np.testing.assert_array_equal(pulls, [np.bincount(row, minlength=2) for row in actions])


def test_a_large_total_still_accumulates_small_terms():
    # Past 2^24, a plain float32 sum ignores these terms, and even their sum over 16 rounds.
    means = np.array([[2.0**24, 0]] + [[2.0**-5, 0]] * 2**16)
    env = ub.envs.Scripted(None, means, ub.envs.laws.Exact(0, 2**24))
    result = ub.simulate(FixedAction(1), env, horizon=len(means), seeds=1)
    assert result.regret[0, 0, -1] == 2**24 + 2**11


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="one seed is slow on an accelerator")
@pytest.mark.usefixtures("on_cpu")
def test_more_than_2_to_the_24_rounds_need_little_memory_and_sum_accurately(monkeypatch):
    monkeypatch.setattr(memory, "get_free_bytes", lambda device=None: 2**16)
    horizon = 2**24 + 2**20
    result = ub.simulate(FixedAction(0), ub.envs.Gaussian([0.1, 1.1], 0), horizon=horizon, seeds=1)
    np.testing.assert_allclose(result.regret[0, 0], result["round"], rtol=2**-22)
    np.testing.assert_allclose(result.reward[0, 0], 0.1 * result["round"], rtol=2**-21)


def test_seeds_are_split_into_batches_that_fit(monkeypatch):
    class LargeState(FixedAction):
        def init(self, key):
            return jnp.zeros(2**18)  # 1 MiB

    monkeypatch.setattr(memory, "get_free_bytes", lambda device=None: 16 * 2**20)
    result = ub.simulate(LargeState(0), ARMS, horizon=4, seeds=50)
    assert json.loads(result.batch_sizes)["LargeState"] < 8
    assert (result.regret.sel(round=4) == 2).all()


def test_double_precision_reaches_every_thread():
    env = ub.envs.Gaussian([1.0, 1.0 + 2.0**-40], noise=0)
    options = {"horizon": 8, "seeds": 4, "batch_size": 1}
    with jax.enable_x64():
        result = ub.simulate(ub.Uniform(), env, record="action", rounds="all", **options)
        assert ub.final_states(ub.UCB1(), env, **options).rewards.value.dtype == np.float64
    assert result.regret.any()
    np.testing.assert_array_equal(result.regret, (1 - result.action).cumsum("round") * 2.0**-40)


def test_implicit_rank_promotion_follows_the_callers_setting():
    env = ub.envs.Contextual(ub.envs.processes.IID(), lambda x: (jnp.ones((2, 1)) * x)[:, 0])
    with jax.numpy_rank_promotion("allow"):
        assert not ub.simulate(FixedAction(0), env, horizon=5, seeds=1).regret.any()
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank_promotion"):
        ub.simulate(FixedAction(0), env, horizon=5, seeds=1)


ON_SECOND_DEVICE = """
import json, jax, ubjax as ub
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_threefry_partitionable", False)
settings = dict(jax.config.values)
with jax.default_device(jax.devices()[1]):
    states = ub.final_states(ub.UCB1(), ub.envs.Bernoulli([0.5]), horizon=3, seeds=4)
for backend in ("llvm", "xla"):
    ub.simulate(ub.UCB1(), ub.envs.Bernoulli([0.5]), horizon=3, seeds=4, backend=backend)
changed = [name for name, value in settings.items() if jax.config.values[name] != value]
print(json.dumps([states.pulls.device.id, int(states.pulls.sum()), changed]))
"""


@pytest.mark.slow
def test_a_first_run_uses_the_callers_default_device_and_changes_no_jax_setting():
    output = subprocess.check_output(
        [sys.executable, "-c", ON_SECOND_DEVICE],
        cwd=ROOT,
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
    )
    assert json.loads(output) == [1, 12, []]


def test_evictions_from_a_small_table_are_reported():
    env = ub.envs.Scripted(np.arange(64)[:, None] // 2, np.full((64, 2), 0.5))
    learners = [ub.PerContext(ub.Uniform(), capacity=4), ub.Uniform()]
    with pytest.warns(UserWarning, match="too small") as warned:
        result = ub.simulate(learners, env, horizon=64, seeds=3)
    assert list(result.learner) == ["PerContext(Uniform)", "Uniform"]
    assert ((result.evictions[0] > 0) & (result.evictions[0] <= 32 - 4)).all()
    assert not result.evictions[1].any()
    assert f"evicted {result.evictions.sum().item()} contexts" in str(warned.pop(UserWarning))


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        pytest.param(1.7e9, 1.7e9 + 0.001, False, id="float64 timestamps"),
        pytest.param(2**60, 2**60 + 1, False, id="int64 beyond float64"),
        pytest.param(7, 7 + 2**32, False, id="int64 beyond int32"),
        pytest.param(0.0, -0.0, True, id="signed zeros"),
    ],
)
def test_contexts_are_distinguished_by_their_original_values(first, second, is_same):
    values = np.array([first, second, first, second])
    expected = [0, 0, 0, 0] if is_same else [0, 1, 0, 1]
    for env in (
        ub.envs.Scripted(values[:, None], np.zeros((4, 1))),
        ub.envs.Scripted(None, np.zeros((4, 1)), ids=values),
        ub.envs.Classification(values[:, None], [0] * 4, order="given"),
    ):
        state = env.init(jax.random.key(0))
        ids = [env.observe(state, jnp.int32(t), None)[1].context_id for t in range(1, 5)]
        assert ids == expected


def test_timestamps_that_float32_merges_get_their_own_learners():
    timestamps = 1.7e9 + np.arange(6)[:, None] % 3
    env = ub.envs.Scripted(timestamps, np.zeros((6, 1)))
    result = ub.simulate(ub.PerContext(FixedAction(0)), env, horizon=6, seeds=1, record="plays")
    assert list(result.plays[0, 0]) == [math.ceil(t / 3) for t in range(1, 7)]
    assert "evictions" not in result


def test_attributes_hold_the_precision_and_any_array():
    class WithTable(ub.Uniform):
        table: object

    result = ub.simulate(
        WithTable(jnp.zeros(2000, jnp.bfloat16)), ub.envs.Bernoulli([0.5]), horizon=1
    )
    assert result.precision == "float32"
    digest = json.loads(result.learners)["WithTable"]["table"]["sha256"]
    assert digest == hashlib.sha256(bytes(4000)).hexdigest()
