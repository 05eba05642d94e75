"""The Gymnasium adapter."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import ubjax as ub
from tests.cases import ENVIRONMENTS, RECURRING_USERS
from ubjax.gym import GymEnv


@pytest.mark.parametrize(
    ("learner", "env"),
    [
        pytest.param(
            ub.SquareCB(), ub.envs.Masked(ENVIRONMENTS["Linear"], 0.6), marks=pytest.mark.slow
        ),
        (ub.UCB1(), ub.envs.Masked(ENVIRONMENTS["Linear"], 0.6)),
        (ub.SharedLinUCB(), ENVIRONMENTS["ActionFeatures"]),
        pytest.param(
            ub.FullFeedbackRule(), ub.envs.FullFeedback(RECURRING_USERS), marks=pytest.mark.slow
        ),
        pytest.param(
            ub.Discretised(level=2),
            ub.envs.Contextual(ub.envs.processes.IID(), ub.envs.mechanisms.Peak(ub.Box.unit(2))),
            marks=pytest.mark.slow,
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_agent_in_the_gym_repeats_the_simulation(learner, env):
    options = {"seeds": 1, "seed": 7, "rounds": "all", "record": "action"}
    expected = ub.simulate(learner, env, horizon=60, **options).squeeze()
    agent = ub.Agent(learner, env.problem, seed=7)
    gym = GymEnv(env, 60)
    observation, info = gym.reset(seed=7)
    is_truncated = False
    regrets = []
    while not is_truncated:
        arguments = (
            {"action_features": observation["action_features"]}
            if isinstance(observation, dict)
            else {"features": observation}
        )
        action = agent.act(
            **arguments, mask=info.get("action_mask"), context_id=info.get("context_id")
        )
        np.testing.assert_array_equal(action, expected.action[agent.round - 1])
        observation, reward, _, is_truncated, info = gym.step(action)
        agent.update(reward, label=info.get("label"))
        regrets.append(info["regret"])
    np.testing.assert_allclose(np.cumsum(regrets), expected.regret, rtol=1e-4, atol=1e-6)
    with pytest.raises(gymnasium.error.ResetNeeded):
        gym.step(action)


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize(
    "name", ["Bernoulli", "Classification", "ActionFeatures", "FullFeedback", "Masked"]
)
def test_the_gym_passes_gymnasiums_checker(name):
    check_env(GymEnv(ENVIRONMENTS[name], 50), skip_render_check=True)


def test_the_gym_rejects_delayed_rewards():
    with pytest.raises(ub.UnsuitableProblemError, match="delayed rewards"):
        GymEnv(ub.envs.Delayed(RECURRING_USERS, 1), 10)
