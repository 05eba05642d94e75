"""`Delayed` and `Batched`."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import ubjax as ub
from tests.cases import RECURRING_USERS
from ubjax.envs import Batched, Delayed, Gaussian, Scripted, laws

HORIZON = 40
# The reward of every action is the round.
ROUND_REWARDS = Scripted(
    None, np.arange(1.0, HORIZON + 1)[:, None].repeat(2, 1), laws.Exact(0, HORIZON)
)


class FeedbackRecorder(ub.Learner):
    """Records in which round each reward arrives, and as which update, counted from 1.

    The arrival round is -1 if the reward, the decision and the observation do not match.
    """

    def init(self, key):
        return {
            "round": 0,
            "update_count": 0,
            "arrival_round": jnp.zeros(HORIZON, int),
            "update_number": jnp.zeros(HORIZON, int),
        }

    def act(self, state, observation, noise):
        decision = ub.Decision(action=jnp.int32(0), memo=-observation.round)
        return state | {"round": observation.round}, decision

    def update(self, state, observation, decision, reward):
        row = observation.round - 1
        update_count = state["update_count"] + 1
        is_consistent = (decision.memo == -observation.round) & (reward == observation.round)
        arrival_round = jnp.where(is_consistent, state["round"], -1)
        return state | {
            "update_count": update_count,
            "arrival_round": state["arrival_round"].at[row].add(arrival_round),
            "update_number": state["update_number"].at[row].set(update_count),
        }


@pytest.mark.parametrize(
    ("delay", "batch"),
    [
        (3, 1),
        (0, 8),
        (5, 4),
        (10**6, 1),
        pytest.param(39, 1, marks=pytest.mark.slow),
        pytest.param(0, 64, marks=pytest.mark.slow),
    ],
)
def test_each_reward_arrives_once_when_due_and_in_order(delay, batch):
    state = ub.final_states(
        FeedbackRecorder(), Batched(Delayed(ROUND_REWARDS, delay), batch), horizon=HORIZON, seeds=2
    )
    rounds = np.arange(1, HORIZON + 1)
    due = np.ceil((rounds + delay) / batch) * batch
    np.testing.assert_array_equal(state["arrival_round"], [np.where(due <= HORIZON, due, 0)] * 2)
    np.testing.assert_array_equal(state["update_number"], [np.where(due <= HORIZON, rounds, 0)] * 2)


def test_random_delays_have_the_given_probabilities():
    env = Delayed(ROUND_REWARDS, [0, 2, 7, 1000], chances=[1, 2, 4, 1])
    state = ub.final_states(FeedbackRecorder(), env, horizon=HORIZON, seeds=200)
    arrivals = np.asarray(state["arrival_round"])
    update_numbers = np.asarray(state["update_number"])
    delays = np.where(arrivals > 0, arrivals - np.arange(1, HORIZON + 1), 1000)[:, :-7]
    values, counts = np.unique(delays, return_counts=True)
    assert values.tolist() == [0, 2, 7, 1000]
    assert stats.chisquare(counts, np.array([1, 2, 4, 1]) / 8 * delays.size).pvalue > 1e-3
    for rounds, numbers in zip(arrivals, update_numbers, strict=True):
        order = np.argsort(rounds[rounds > 0], kind="stable")
        assert numbers[rounds > 0][order].tolist() == list(range(1, len(order) + 1))


def test_delayed_rewards_update_the_state_of_their_context():
    rng = np.random.default_rng(0)
    ids = rng.integers(9, size=300)
    means = rng.random((300, 3))
    env = Scripted(None, means, laws.Exact(), ids=ids)
    result = ub.simulate(
        ub.PerContext(ub.UCB1()),
        Delayed(env, 6),
        horizon=300,
        seeds=2,
        record="action",
        rounds="all",
    )
    for actions in result.action.values[0]:
        for row in range(300):
            delivered = np.flatnonzero(ids[: max(row - 6, 0)] == ids[row])
            pulls = np.bincount(actions[delivered], minlength=3)
            sums = np.bincount(actions[delivered], means[delivered, actions[delivered]], 3)
            with np.errstate(all="ignore"):
                bounds = sums / pulls + np.sqrt(2 * np.log(len(delivered) + 1) / pulls)
            bounds[pulls == 0] = np.inf
            assert bounds[actions[row]] >= bounds.max() - 1e-5


@pytest.mark.slow
def test_the_mixture_learns_from_a_first_batch_that_moves_its_reward_window():
    env = Batched(Gaussian([50, 53, 51], noise=1), 100)
    regret = ub.simulate(ub.UniversalMixture(), env, horizon=200, seeds=16, rounds=2).regret[0]
    assert np.mean(regret[:, 1] - regret[:, 0]) < 0.1 * regret[:, 0].mean()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Delayed(RECURRING_USERS, -1), "delay must be from 0"),
        (lambda: Delayed(RECURRING_USERS, [1, 2], [1]), "1 chances for 2 delays"),
        (lambda: Delayed(Delayed(RECURRING_USERS, 1), 2), "delayed already"),
        (lambda: Batched(RECURRING_USERS, 0), "size must be from 1"),
    ],
)
def test_an_invalid_argument_is_rejected_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        build()
