import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from league import fixtures, problems

import ubjax as ub
from tests.harness import compute_average_regret, compute_standard_error, play
from tests.reference import models as reference
from ubjax import models

RECORD = ["model_weights", "personalisation", "probabilities", "probability", "action"]


def make_partly_repeated_data(round_count):
    """Features [T, 2], half of them from four repeated contexts, and rewards of 0 or 1 [T, 3]."""
    rng = np.random.default_rng(0)
    x = np.float64(np.float32(rng.random((round_count, 2))))
    users = rng.integers(8, size=round_count)
    means = np.where((users < 4)[:, None], rng.random((8, 3))[users], x[:, [0, 1, 1]] * [1, 1, 0.5])
    return np.where((users < 4)[:, None], x[users], x), 1.0 * (rng.random((round_count, 3)) < means)


@pytest.mark.parametrize("noisy", [True, False], ids=["0 or 1", "little noise"])
def test_every_probability_matches_the_reference(noisy):
    x, rewards = make_partly_repeated_data(600)
    rewards = rewards if noisy else 0.1 + 0.7 * x[:, [0, 1, 0]] * [1, 1, 0.5] + 0.1 * rewards
    learner = ub.UniversalMixture([models.Logistic(), models.Tree(4)], gamma=3, rescale=False)
    problem = ub.Problem(ub.Finite(3), ub.Box.unit(2), (-1, 3), max_contexts=600)
    played = play(learner.bind(problem), 4 * rewards - 1, features=x)
    reference_mixture = reference.Mixture(
        [reference.Logistic(3, 2, 0.25), reference.Tree(3, 4, 3)], 3, 3
    )
    actions, rounds = played["action"], np.arange(600)
    expected = np.array(
        list(map(reference_mixture.play_round, x, actions, rewards[rounds, actions], strict=True))
    )
    assert not played["changes"].any()
    np.testing.assert_allclose(played["probabilities"], expected, rtol=2e-3)
    np.testing.assert_allclose(played["probability"], expected[rounds, actions], rtol=2e-3)


@pytest.fixture(scope="module")
def results():
    """Three of the league's problems, which have one shape and so compile once."""

    def simulate_problem(generator):
        env = fixtures.build_synthetic_fixture(generator, 8000).test
        return ub.simulate(
            ub.UniversalMixture(), env, horizon=8000, seeds=8, batch_size=8, record=RECORD
        )

    return {
        problem.__name__: simulate_problem(problem)
        for problem in (problems.linear, problems.irrelevant, problems.mixed)
    }


def get_final(result, name):
    return result[name][0, :, -1].values


@pytest.mark.slow
def test_with_its_defaults_it_weights_the_model_that_suits_the_problem_and_plots_the_weights(
    results,
):
    assert get_final(results["linear"], "model_weights")[:, 0].min() > 0.9
    assert get_final(results["irrelevant"], "model_weights")[:, 2].mean() > 0.7
    assert np.isnan(get_final(results["linear"], "personalisation")).all()
    # A prior count of 32 gives 0.33, and one of 8 gives 0.67. One seed in 60 ends on the former.
    local_weights = get_final(results["mixed"], "personalisation")[:, 2]
    assert local_weights.mean() - 4 * compute_standard_error(local_weights) > 0.4
    # Each bound is a fraction of the regret per round of the problem's best fixed action.
    for name, bound in {"linear": 0.165 / 5, "irrelevant": 0.15 / 2, "mixed": 0.205 / 2}.items():
        regrets = get_final(results[name], "regret") / 8000
        assert regrets.mean() + 4 * compute_standard_error(regrets) < bound

    result = results["mixed"]
    chosen = np.take_along_axis(
        result["probabilities"].values, result["action"].values[..., None], 3
    )
    np.testing.assert_allclose(chosen[..., 0], result["probability"], rtol=1e-6)

    upper, lower = ub.plot.mixture(result, seed=3)
    names = [text.get_text() for text in upper.get_legend().get_texts()]
    assert names == ["FineFourier", "Tree", "AdaptiveNeighbours", "Fourier", "Logistic"]
    assert lower.lines[2].get_label() == "16 to 63 visits"
    np.testing.assert_array_equal(lower.lines[2].get_ydata(), result["personalisation"][0, 3, :, 2])
    assert not ub.plot.mixture(results["linear"])[1].lines
    with pytest.raises(ValueError, match="must come from simulate"):
        ub.plot.mixture(result[["regret"]])
    plt.close("all")


@pytest.mark.slow
def test_it_finds_small_regions_where_a_poor_action_is_best():
    env = fixtures.build_synthetic_fixture(problems.safe_arm, 6000).test
    regrets = 6000 * compute_average_regret(ub.UniversalMixture(), env, 6000, 16)
    late_regrets = (regrets[:, -1] - regrets[:, 2999] / 2) / 3000
    safe_action_regret = (env.means.max(2) - env.means[..., 0]).mean()
    assert late_regrets.mean() + 4 * compute_standard_error(late_regrets) < safe_action_regret
    assert np.median(late_regrets) < safe_action_regret / 2  # Most seeds find both regions.


TRUE_MEANS = 0.1 + np.vstack([0.4 * np.eye(3), 0.85 * np.eye(3)])


class OracleModel(models.Model):
    """A user-defined model that predicts the true means, which depend on no feature."""

    def init(self, key):
        return None

    def predict(self, state, observation):
        means = jnp.asarray(TRUE_MEANS)[observation.round % 6]
        return models.Prediction(mean=means, uncertainty=jnp.zeros(3))

    def update(self, state, feedback):
        return state


def test_a_user_defined_model_gets_a_weight():
    rounds = np.arange(1, 601)
    rewards = np.random.default_rng(0).random((600, 3)) < TRUE_MEANS[rounds % 6]
    learner = ub.UniversalMixture([models.Constant(), OracleModel()], personalise=False)
    played = play(learner.bind(ub.Problem(ub.Finite(3), max_contexts=1)), rewards)
    assert played["model_weights"][-1, 1] > 0.99
    assert (played["action"] == rounds % 3)[100:].mean() > 0.98


@pytest.mark.slow
def test_it_distinguishes_click_rates_of_a_thousandth():
    rng = np.random.default_rng(0)
    rewards = rng.random((200_000, 3)) < [0.0001, 0.0001, 0.0012]
    learner = ub.UniversalMixture([models.Logistic(), models.Constant()], rescale=False)
    problem = ub.Problem(ub.Finite(3), ub.Box.unit(2), contexts_repeat=False)
    played = play(learner.bind(problem), rewards, features=rng.random((200_000, 2)))
    assert (played["action"][100_000:] == 2).mean() > 0.9


class WrongModel(OracleModel):
    """Confidently prefers action 0, and never learns."""

    def predict(self, state, observation):
        return models.Prediction(mean=jnp.array([0.9, 0.1]), uncertainty=jnp.zeros(2))


def test_the_floor_and_the_safeguard_recover_from_any_model():
    rounds = np.arange(1, 20_001)
    rewards = np.random.default_rng(0).random((len(rounds), 2)) < [0.2, 0.8]
    learner = ub.UniversalMixture([WrongModel()], 0, gamma=1, stacking=0, personalise=False)
    played = play(learner.bind(ub.Problem(ub.Finite(2), max_contexts=1)), rewards)
    assert (played["probabilities"].min(1) >= 0.999 / (2 + 8 * np.sqrt(2 * rounds))).all()
    assert played["action"][:50].mean() < 0.5
    assert played["action"][10_000:].mean() > 0.97


@pytest.mark.slow
def test_a_safe_action_does_not_end_the_exploration_of_a_risky_one():
    env = ub.envs.Classification([[0.0], [1.0]], rewards=[[0, 5], [0, -15]], order="iid")
    regrets = 2000 * compute_average_regret(ub.UniversalMixture(), env, 2000, 32)[:, -1]
    assert regrets.max() < 100  # Abandoning action 1 would cost 5,000.


def test_it_reads_each_actions_features():
    env = ub.envs.ActionFeatures([0.6, -0.8], 20, ub.envs.laws.Gaussian(0.1))
    mixture, uniform = (
        compute_average_regret(learner, env, 400, 4)
        for learner in (ub.UniversalMixture(), ub.Uniform())
    )
    assert mixture[:, -1].max() < uniform[:, -1].min() / 3


def test_only_the_context_table_grows_with_the_horizon():
    def count_bytes(horizon, **fields):
        problem = ub.Problem(ub.Finite(8), ub.Box.unit(16), **fields).for_horizon(horizon)
        state = jax.eval_shape(ub.UniversalMixture().bind(problem).init, jax.random.key(0))
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))

    assert (
        count_bytes(100, contexts_repeat=False) == count_bytes(10**9, contexts_repeat=False) < 2.5e6
    )
    assert count_bytes(100) < count_bytes(10**6)


def test_diagnostic_labels_name_the_models_and_the_categories():
    problem = ub.Problem(ub.Finite(2), ub.Box.unit(1), max_contexts=10)
    labels = ub.UniversalMixture().bind(problem).diagnostic_labels
    assert labels["model_weights"] == (
        *("Logistic", "Fourier", "AdaptiveNeighbours", "Tree", "FineFourier", "FinestFourier"),
    )
    assert labels["personalisation"][:2] == ("1 to 3 visits", "4 to 15 visits")
    assert len(labels["personalisation"]) == 16
    learner = ub.UniversalMixture([models.Tree(2), models.Tree(4)], rescale=False)
    assert learner.bind(problem).diagnostic_labels["model_weights"] == ("0: Tree", "1: Tree")
