"""A seed's run depends on `seed`, its index and the round, and on nothing else."""

import numpy as np
import pytest
import xarray as xr

import ubjax as ub
from ubjax.engine import runner

# UCB1 on rewards of 0 and 1 ties often, and the means are exact in binary. So the runs use all
# three kinds of noise, and their sums do not depend on the order of addition.
ENV = ub.envs.Contextual(
    ub.envs.processes.FiniteSupport(5), ub.envs.mechanisms.RandomBest(3, high=0.75, low=0.25)
)
LEARNER = ub.PerContext(ub.UCB1(exploration=0))


def simulate(learners=LEARNER, env=ENV, **options):
    defaults = {"horizon": 100, "seeds": 8, "rounds": "all", "batch_size": 8}
    return ub.simulate(learners, env, record=["action", "context_id"], **defaults | options)


@pytest.fixture(scope="module")
def reference():
    return simulate()


@pytest.fixture(scope="module")
def thousand_seeds():
    return simulate(seeds=1000, batch_size=None)


def test_a_rerun_is_identical(reference):
    xr.testing.assert_identical(simulate(), reference)


def test_seed_7_is_the_same_alone_and_among_a_thousand(thousand_seeds):
    xr.testing.assert_equal(simulate(seeds=[7]), thousand_seeds.sel(seed=[7]))


def test_the_batch_size_changes_nothing_even_if_the_last_batch_is_short(thousand_seeds):
    xr.testing.assert_equal(simulate(seeds=21), thousand_seeds.isel(seed=slice(21)))


def test_seeds_may_come_in_any_order(thousand_seeds):
    seeds = [999, 3, 500, 0, 64, 7, 8, 255]
    xr.testing.assert_equal(simulate(seeds=seeds), thousand_seeds.sel(seed=seeds))


def test_no_two_seeds_share_their_contexts(thousand_seeds):
    assert len(np.unique(thousand_seeds.context_id[0], axis=0)) == 1000


def test_the_recorded_rounds_change_nothing(reference):
    rounds = [1, 15, 16, 17, 32, 99, 100]
    xr.testing.assert_equal(simulate(rounds=rounds), reference.sel(round=rounds))


def test_a_shorter_run_is_the_start_of_a_longer_one(reference):
    xr.testing.assert_equal(simulate(horizon=37), reference.sel(round=slice(37)))


def test_rounding_does_not_depend_on_when_the_loop_returns_to_python(monkeypatch):
    def simulate_in_launches(seconds):
        monkeypatch.setattr(runner, "SECONDS_PER_LAUNCH", seconds)
        env = ub.envs.Gaussian([0.1, 0.7, 0.3])
        return ub.simulate(ub.UCB1(), env, horizon=3001, seeds=32, batch_size=8)

    expected = simulate_in_launches(0)
    for seconds in (0.001, 1000):
        xr.testing.assert_identical(simulate_in_launches(seconds), expected)


def test_every_bit_of_the_root_seed_counts():
    roots = [0, 1, 2**31 + 1, 2**32 + 1, 2**63 + 1, 2**64 + 1, 2**200 + 1]
    contexts = np.concatenate([simulate(seed=root).context_id[0] for root in roots])
    assert len(np.unique(contexts, axis=0)) == 8 * len(roots)


def test_a_learner_is_not_affected_by_other_learners(reference):
    result = simulate({"other": ub.PerContext(ub.UCB1()), "this": LEARNER})
    np.testing.assert_array_equal(result.action.sel(learner="this"), reference.action[0])


def test_learners_get_the_same_contexts_and_reward_noise():
    equal_arms = ub.envs.Contextual(
        ENV.process, ub.envs.mechanisms.RandomBest(3, high=0.5, low=0.5)
    )
    result = simulate([LEARNER, ub.Uniform()], equal_arms)
    assert (result.action[0] != result.action[1]).any()
    np.testing.assert_array_equal(result.context_id[0], result.context_id[1])
    np.testing.assert_array_equal(result.reward[0], result.reward[1])
