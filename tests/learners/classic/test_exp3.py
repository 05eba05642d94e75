import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests import kernels
from tests.harness import compute_standard_error, play
from tests.reference import classic
from ubjax.learners.common.exponential_weights import ExponentialWeights

HORIZON, ARM_COUNT, SEED_COUNT = 20_000, 4, 256


def run_reference(exp3, rewards, margin=0.0):
    """The uniforms, actions and probabilities of a run."""
    sampler = classic.Sampler(0, margin)
    rows = []
    for reward in rewards:
        probabilities, learn = exp3.start_round()
        action = sampler.sample(probabilities)
        learn(action, reward[action])
        rows.append((sampler.uniform, action, probabilities[action]))
    return np.transpose(rows)


@pytest.mark.parametrize(
    ("x64", "horizon", "tolerance"), [(True, 500, 1e-8), (False, 60, 1e-4)], ids=["f64", "f32"]
)
@pytest.mark.parametrize(
    ("learner", "size", "settings"),
    [
        (ub.Exp3(), 3, {}),
        (ub.Exp3(rate_factor=0.3), 40, {"rate_factor": 0.3}),
        (ub.Exp3IX(), 3, {"exploration": 0.5}),
        (ub.Exp3IX(0.5, exploration=2), 3, {"rate_factor": 0.5, "exploration": 2}),
    ],
)
def test_decisions_match_the_reference(learner, size, settings, x64, horizon, tolerance):
    """Each update amplifies earlier rounding errors, so float32 matches only for a short run."""
    rewards = np.random.default_rng(0).random((horizon, size)) * np.linspace(0.3, 1, size)
    exp3 = classic.Exp3(size, **settings)
    uniforms, actions, probabilities = run_reference(exp3, rewards, margin=tolerance)
    with jax.enable_x64(x64):
        bound = learner.bind(ub.Problem(ub.Finite(size), reward_range=(-5, 5)))
        played = play(bound, 10 * rewards - 5, noise=uniforms)
    np.testing.assert_array_equal(played["action"], actions)
    np.testing.assert_allclose(played["probability"], probabilities, rtol=tolerance)


@kernels.jit
def play_first_slots(active, uniforms, rewards):
    def step(weights, inputs):
        uniform, reward_row = inputs
        weights, decision = weights.choose(uniform, active=active)
        weights = weights.learn(decision, 1 - reward_row[decision.action], implicit=0.5)
        return weights, (decision.action, decision.probability)

    return jax.lax.scan(step, ExponentialWeights.create(8), (uniforms, rewards))[1]


@pytest.mark.parametrize("active", [1, 2, 5, 8])
def test_the_first_k_slots_behave_as_k_arms(active):
    rewards = np.random.default_rng(0).random((60, 8))
    exp3 = classic.Exp3(active, exploration=0.5)
    uniforms, actions, probabilities = run_reference(exp3, rewards, margin=1e-4)
    played = play_first_slots(active, uniforms, rewards)
    np.testing.assert_array_equal(played[0], actions)
    np.testing.assert_allclose(played[1], probabilities, rtol=1e-4)


def test_an_arm_of_negligible_probability_is_not_played_with_a_uniform_of_zero():
    """After one loss, arm 0 has probability exp(-55 * 2 * sqrt(ln 2 / 4)), about 1e-20."""
    learner = ub.Exp3(rate_factor=55).bind(ub.Problem(ub.Finite(2)))
    assert play(learner, [[0, 1], [0, 1]], noise=np.zeros(2))["action"].tolist() == [0, 1]


def make_mean_schedules():
    rounds, arms = np.arange(HORIZON)[:, None], np.arange(ARM_COUNT)[None]
    first_third = rounds < HORIZON / 3
    return {
        "stochastic": np.tile([0.2, 0.3, 0.6, 0.7], (HORIZON, 1)),
        "the best arm changes once": np.where(arms == 0, first_third, 0.9 * (arms == 1)),
        "the best arm changes at powers of 3": 1.0
        * (arms == np.emath.logn(3, rounds + 1).astype(int) % ARM_COUNT),
    }


@pytest.fixture(scope="module", params=make_mean_schedules())
def regrets(request):
    """Final regrets against the best fixed arm, and uniform play's for comparison."""
    means = make_mean_schedules()[request.param]
    record = ["hindsight_regret", "realised_hindsight_regret"]
    env, learners = ub.envs.Scripted(None, means), [ub.Exp3(), ub.Exp3IX()]
    result = ub.simulate(learners, env, horizon=HORIZON, seeds=SEED_COUNT, record=record, rounds=1)
    return result.sel(round=HORIZON), means.sum(0).max() - means.sum(0).mean()


def test_exp3_meets_the_pseudo_regret_bound_of_theorem_3_3(regrets):
    result, uniform_regret = regrets
    regret = result.hindsight_regret.sel(learner="Exp3").values
    bound = ub.bounds.exp3(HORIZON, ARM_COUNT)
    assert regret.mean() + 4 * compute_standard_error(regret) < bound < uniform_regret


@pytest.mark.parametrize("delta", [0.5, 0.1, 0.01])
def test_exp3ix_meets_the_high_probability_bound_of_theorem_3_4(regrets, delta):
    result, uniform_regret = regrets
    regret = result.realised_hindsight_regret.sel(learner="Exp3IX").values
    bound = ub.bounds.exp3ix(HORIZON, ARM_COUNT, delta)
    assert np.mean(regret > bound) <= delta
    assert bound < uniform_regret


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.slow
def test_exp3_is_still_accurate_after_twenty_million_rounds():
    """A plain float32 sum counts each loss of 0.9 as 1 once it passes 2^22, so the arms swap."""
    horizon = 20_000_000
    env = ub.envs.Contextual(
        ub.envs.processes.FiniteSupport(1), lambda _: jnp.array([0.1, 0.02]), ub.envs.laws.Exact()
    )
    regret = ub.simulate(ub.Exp3(), env, horizon=horizon, seeds=2, rounds=2).regret.values[0]
    assert (regret[:, 1] < ub.bounds.exp3(horizon, 2)).all()
