"""Features and rewards whose offset exceeds float32's precision, through every interface."""

import jax
import numpy as np
import pytest

import ubjax as ub

ROW_COUNT, OFFSET = 200, 1.7e9
RNG = np.random.default_rng(0)
SECONDS = RNG.permutation(np.linspace(0, 60, ROW_COUNT))[:, None]
REWARDS = 1.0 * np.c_[SECONDS < 20, SECONDS >= 20]
LEARNER = ub.UCB(alpha=0.5)


def make_env(offset):
    return ub.envs.Classification(offset + SECONDS, rewards=offset + REWARDS, order="given")


def test_simulate_learns_and_reports_original_values():
    record = ["action", "reward", "round_reward", "features"]
    options = {"horizon": ROW_COUNT, "seeds": 1, "rounds": "all", "record": record}
    result = ub.simulate(LEARNER, make_env(OFFSET), **options).isel(learner=0, seed=0)
    rewards = REWARDS[np.arange(ROW_COUNT), result.action]
    assert rewards.mean() > 0.85
    np.testing.assert_array_equal(result.round_reward, OFFSET + rewards)
    np.testing.assert_array_equal(result.reward, np.cumsum(OFFSET + rewards))
    np.testing.assert_allclose(result.features - OFFSET, SECONDS, atol=1e-5)


def test_scripted_shows_shifted_contexts():
    env = ub.envs.Scripted(OFFSET + SECONDS, REWARDS)
    _, observation = env.observe(None, 1, None)
    np.testing.assert_allclose(observation.features, SECONDS[0] - 30, atol=1e-5)


def test_agent_subtracts_offsets_before_and_after_saving(tmp_path):
    problem = ub.Problem(ub.Finite(2), ub.Box([OFFSET], [OFFSET + 60]), (OFFSET, OFFSET + 1))
    agent, total = ub.Agent(LEARNER, problem), 0
    for row, rewards in zip(OFFSET + SECONDS, REWARDS, strict=True):
        reward = rewards[agent.act(row)]
        agent.update(OFFSET + reward)
        total += reward
    assert total > 0.85 * ROW_COUNT
    agent.save(tmp_path / "agent.npz")
    loaded = ub.Agent.load(tmp_path / "agent.npz")
    assert [loaded.act([OFFSET + second]) for second in (1, 59)] == [0, 1]
    with pytest.raises(ValueError, match="the reward must be"):
        loaded.update(0.25, round=loaded.round)


def test_exported_log_has_original_values_and_replays():
    log = ub.simulate_log(ub.Uniform(), make_env(OFFSET), horizon=ROW_COUNT)
    np.testing.assert_allclose(log.features - OFFSET, SECONDS, atol=1e-5)
    np.testing.assert_array_equal(log.rewards - OFFSET, REWARDS[np.arange(ROW_COUNT), log.actions])
    result = ub.replay(LEARNER, log, horizon=60, seeds=2)
    assert 0.75 < result.reward[0, :, -1].mean() / 60 - OFFSET <= 1


def test_gym_returns_original_rewards():
    gym = pytest.importorskip("ubjax.gym").GymEnv(make_env(OFFSET), horizon=2)
    gym.reset(seed=0)
    assert gym.step(0)[1] == OFFSET + REWARDS[0, 0]


def test_gym_observations_suit_an_agent():
    env = make_env(OFFSET)
    gym = pytest.importorskip("ubjax.gym").GymEnv(env, horizon=ROW_COUNT)
    agent, total = ub.Agent(LEARNER, env.problem), 0
    observation, _ = gym.reset(seed=0)
    for seconds in SECONDS:
        assert observation in gym.observation_space
        np.testing.assert_allclose(observation - OFFSET, seconds, atol=1e-5)
        observation, reward, *_ = gym.step(agent.act(observation))
        agent.update(reward)
        total += reward - OFFSET
    assert total > 0.85 * ROW_COUNT


def test_user_functions_get_original_features():
    # Float32 holds each of these integers, but not their midpoint.
    numbers = 10_000_000 + np.arange(4)[:, None]
    env = ub.envs.Classification(numbers, [0, 0, 1, 0], order="given")

    def choose_action(features):
        return (features[0] == 10_000_002).astype(int)

    def choose_mask(observation):
        return np.arange(2) == choose_action(observation.features)

    def ask_expert(index, observation):
        return choose_action(observation.features)

    masked = ub.envs.Masked(ub.envs.AgainstPolicies(env, [choose_action]), rule=choose_mask)
    learners = [ub.Exp4([choose_action]), ub.Exp4(experts=ask_expert, num_experts=1)]
    state = env.init(jax.random.key(0))
    for index, label in enumerate(env.labels):
        state, observation = masked.observe(state, index + 1, (None, None))
        assert observation.mask.tolist() == [label == 0, label == 1]
        assert masked.env.comparators(state, observation).tolist() == [label]
        for learner in learners:
            assert learner.bind(env.problem).family.all(observation).tolist() == [label]


def test_gaussian_regret_is_independent_of_the_offset():
    env = ub.envs.Gaussian(ub.Sweep([[-1, 0, 1], OFFSET + np.array([-1, 0, 1])], name="means"))
    result = ub.simulate(ub.GaussianThompson(), env, horizon=50, seeds=2, record=["reward"])
    centred, shifted = (result.isel(means=index, round=-1) for index in range(2))
    assert centred.regret.min() > 0
    np.testing.assert_allclose(shifted.regret, centred.regret)
    np.testing.assert_allclose(shifted.reward - 50 * OFFSET, centred.reward, atol=1e-3)


def test_flipped_negates_the_original_unbounded_reward():
    env = ub.envs.Flipped(ub.envs.Gaussian([1e5, 1e5 + 1]), after=0)
    means = env.mean_rewards(None, ub.Observation(round=1)) + env.problem.reward_offset
    assert means.tolist() == [-1e5, -1e5 - 1]
