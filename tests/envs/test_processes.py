"""Each context process, against its distribution or its exact sequence."""

import itertools
import math

import jax
import numpy as np
import pytest
from scipy import stats

import ubjax as ub
from tests import kernels
from tests.envs.assertions import (
    MIN_P_VALUE,
    SAMPLE_SIZE,
    assert_distribution,
    assert_frequencies,
    assert_uncorrelated,
)
from ubjax.engine.settings import MAX_HORIZON
from ubjax.envs import processes

C3, C1, C2, ALL = ub.ProcessClass
BOXES = [ub.Box((-3, 0), (-2, 4)), ub.Box((0, 1), (1, 2)), ub.Box((5, 0), (7, 1))]
POWERS = 2 ** np.arange(1, 31)
# The first rounds, and those next to each power of two up to the horizon limit.
SPARSE_ROUNDS = np.unique([*range(1, 100), *POWERS - 1, *POWERS, *POWERS + 1, MAX_HORIZON]).tolist()


def _step_from_initial_state(process, key_data, round):
    init_key, noise_key = jax.random.wrap_key_data(key_data)
    noise = ub.draw(process.noise, noise_key, round)
    _, observation = process.step(process.init(init_key), round, noise)
    return observation.features, observation.context_id


def sample_single_steps(process, rounds):
    """The features and ids of one run's `rounds`, each generated from the initial state."""
    key_data = np.broadcast_to(np.uint32([[0, 1], [0, 0]]), (len(rounds), 2, 2))
    return kernels.run_map(_step_from_initial_state, (process,), (key_data, np.int32(rounds)))


def sample_first_features(process):
    """The features of round 1 in many runs."""
    key_data = np.random.default_rng(0).integers(2**32, size=(SAMPLE_SIZE, 2, 2), dtype=np.uint32)
    rows = key_data, np.ones(SAMPLE_SIZE, np.int32)
    return kernels.run_map(_step_from_initial_state, (process,), rows)[0]


def sample_contexts(process, horizon):
    return sample_single_steps(process, np.arange(1, horizon + 1))


@pytest.mark.parametrize(
    ("process", "classes"),
    [
        (processes.FiniteSupport([[-1, 5], [2, 3], [-1, 5]]), [C3, C1, C2, ALL]),
        pytest.param(
            processes.Markov([[0, 1], [0.5, 0.5]], [[7], [-7]]),
            [C3, C1, C2, ALL],
            marks=pytest.mark.slow,
        ),
        pytest.param(processes.IID(2), [C1, C2, ALL], marks=pytest.mark.slow),
        (processes.Sticky(0.01), [C1, C2, ALL]),
        (processes.Autoregressive(), [C1, C2, ALL]),
        pytest.param(processes.Rotation(), [C1, C2, ALL], marks=pytest.mark.slow),
        pytest.param(processes.CovariateShift(), [C1, C2, ALL], marks=pytest.mark.slow),
        pytest.param(processes.Zipf(1.1), [C1, C2, ALL], marks=pytest.mark.slow),
        pytest.param(processes.Outliers(), [C1, C2, ALL], marks=pytest.mark.slow),
        (processes.InverseSqrt(), [C2, ALL]),
        pytest.param(processes.Bursts(), [C2, ALL], marks=pytest.mark.slow),
        (processes.Counter(), [ALL]),
        pytest.param(processes.Reciprocal(), [ALL], marks=pytest.mark.slow),
        (processes.Rotation(start=0), [ALL]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_process_satisfies_its_declarations(process, classes):
    sample = process.sample(SAMPLE_SIZE)
    assert [
        process_class for process_class in ub.ProcessClass if process in process_class
    ] == classes
    np.testing.assert_array_equal(sample.round, np.arange(1, SAMPLE_SIZE + 1))
    assert (np.float32(process.space.low) <= sample.features).all()
    assert (sample.features <= np.float32(process.space.high)).all()
    ids, first_indices, inverse = np.unique(
        sample.context_id, return_index=True, return_inverse=True
    )
    np.testing.assert_array_equal(sample.features, sample.features[first_indices][inverse])
    assert process.repeats == (len(ids) < SAMPLE_SIZE)
    if process.num_ids(SAMPLE_SIZE) is not None:
        limits = [process.num_ids(horizon) for horizon in range(1, SAMPLE_SIZE + 1)]
        assert ((sample.context_id >= 0) & (sample.context_id < limits)).all()


def test_a_sample_depends_on_its_seed_and_not_on_its_length():
    short, long, other = (
        processes.Sticky().sample(*arguments) for arguments in [(50, 3), (99, 3), (50, 4)]
    )
    np.testing.assert_array_equal(short.features, long.features[:50])
    assert not np.isin(short.features, other.features).any()


def test_iid_contexts_are_uniform_on_the_cube_and_all_new():
    features, ids = sample_contexts(processes.IID(2), SAMPLE_SIZE)
    assert_distribution(features, stats.uniform())
    assert_uncorrelated(features[:, 0], features[:, 1])
    assert_uncorrelated(features[1:, 0], features[:-1, 1])
    assert len(set(ids)) == SAMPLE_SIZE


def test_a_count_of_support_points_means_equally_likely_midpoints():
    features, ids = sample_contexts(processes.FiniteSupport(5), SAMPLE_SIZE)
    assert_frequencies(ids, [1] * 5)
    np.testing.assert_allclose(features[:, 0], np.array([0.1, 0.3, 0.5, 0.7, 0.9])[ids], rtol=1e-6)


def test_support_points_have_the_frequencies_of_their_weights():
    features, _ = sample_contexts(
        processes.FiniteSupport(np.arange(6)[:, None], [0, 1, 0, 2, 5, 0]), SAMPLE_SIZE
    )
    assert set(features.ravel()) == {1, 3, 4}
    assert_frequencies(np.searchsorted([1, 3, 4], features), [1, 2, 5])


def test_equal_support_points_are_one_context():
    features, ids = sample_contexts(processes.FiniteSupport([[0.0], [1.0], [-0.0]]), 100)
    np.testing.assert_array_equal(ids, features[:, 0])


def test_inverse_sqrt_is_exact_beside_every_square_up_to_the_horizon_limit():
    squares = np.arange(2, math.isqrt(MAX_HORIZON) + 1) ** 2
    rounds = np.concatenate([range(1, 1000), squares - 1, squares, squares + 1, [MAX_HORIZON]])
    roots = np.array([math.isqrt(round - 1) + 1 for round in rounds])
    features, ids = sample_single_steps(processes.InverseSqrt(), rounds)
    np.testing.assert_array_equal(ids, roots - 1)
    np.testing.assert_allclose(features[:, 0], 1 / roots, rtol=1e-6)


def test_a_markov_chain_starts_uniformly_and_moves_by_its_rows():
    weights = [[0, 1, 2, 3, 0, 4], [1] * 6, [0, 0, 0, 0, 1, 1], [5, 0, 0, 0, 0, 1]] + [range(6)] * 2
    transitions = weights / np.sum(weights, 1, keepdims=True)
    chain = processes.Markov(transitions, np.arange(6)[:, None])
    assert_frequencies(sample_first_features(chain).astype(int), [1] * 6)
    path = chain.sample(SAMPLE_SIZE).features[:, 0].astype(int)
    for point, row in enumerate(transitions):
        successors = path[1:][path[:-1] == point]
        assert row[successors].all()
        assert_frequencies(np.searchsorted(np.flatnonzero(row), successors), row[row > 0])


@pytest.mark.slow
def test_sticky_stays_with_the_given_probability_and_else_jumps_to_a_uniform_point():
    process = processes.Sticky(0.75, dimension=2)
    sample = process.sample(SAMPLE_SIZE)
    jumps = np.diff(sample.context_id)
    assert_frequencies(jumps, [3, 1])
    assert_uncorrelated(jumps[1:], jumps[:-1])
    assert_distribution(sample.features[1:][jumps == 1], stats.uniform())
    assert_distribution(sample_first_features(process), stats.uniform())


@pytest.mark.slow
def test_autoregressive_is_standard_normal_from_the_start_with_independent_innovations():
    process = processes.Autoregressive(-0.8, dimension=2)
    assert_distribution(sample_first_features(process), stats.norm())
    features = process.sample(SAMPLE_SIZE).features
    innovations = features[1:] + 0.8 * features[:-1]
    assert_distribution(innovations, stats.norm(0, 0.6))
    assert_uncorrelated(innovations[:, 0], features[:-1, 0])
    assert_uncorrelated(*innovations.T)


def test_a_rotation_advances_by_the_golden_ratio_from_a_given_or_a_uniform_start():
    step = round((math.sqrt(5) - 1) / 2 * 2**32 - 0.5)  # in units of 2^-32, rounded down
    features, _ = sample_single_steps(processes.Rotation(start=0.75), SPARSE_ROUNDS)
    expected = [(3 * 2**30 + round * step) % 2**32 / 2**32 for round in SPARSE_ROUNDS]
    np.testing.assert_allclose(features[:, 0], expected, rtol=0, atol=2**-24)
    assert_distribution(sample_first_features(processes.Rotation()), stats.uniform())


def test_covariate_shift_is_uniform_on_each_box_for_phases_of_doubling_length():
    shifts = 3 * 2 ** np.arange(30)
    rounds = np.unique([*range(1, SAMPLE_SIZE), *shifts, *shifts + 1, MAX_HORIZON])
    process = processes.CovariateShift(BOXES, first_shift=3)
    features, _ = sample_single_steps(process, rounds)
    boxes = [BOXES[phase % 3] for phase in np.searchsorted(shifts, rounds)]
    low, high = np.array([[box.low for box in boxes], [box.high for box in boxes]])
    assert ((low <= features) & (features <= high)).all()
    assert_distribution((features - low) / (high - low), stats.uniform())
    assert process.space == ub.Box((-3, 0), (7, 4))


@pytest.mark.parametrize("exponent", [pytest.param(1.05, marks=pytest.mark.slow), 1.5])
def test_zipf_ranks_follow_zipfs_law_far_into_the_tail(exponent):
    _, ids = sample_single_steps(processes.Zipf(exponent, dimension=0), np.arange(1, 10**6))
    bin_edges = np.array([*range(1, 70), *2 ** np.arange(7, 21)])
    ranks = np.where(ids < 0, math.inf, ids + 1)
    cdf = np.cumsum(np.arange(1, 2**20 + 1) ** -exponent) * stats.zipf.pmf(1, exponent)
    probabilities = np.diff([0, *cdf[bin_edges - 1], 1])
    assert_frequencies(np.searchsorted(bin_edges, ranks), probabilities)
    assert len(set(ids[ids < 0])) == (ids < 0).sum()


def test_zipf_users_have_uniform_features():
    features, ids = sample_single_steps(processes.Zipf(1.1, dimension=2), np.arange(1, SAMPLE_SIZE))
    users = features[np.unique(ids, return_index=True)[1]]
    assert_distribution(users, stats.uniform())
    assert_uncorrelated(*users.T)


def test_outliers_occur_in_the_rounds_that_are_powers_of_two_up_to_the_horizon_limit():
    features, ids = sample_single_steps(processes.Outliers(), SPARSE_ROUNDS)
    np.testing.assert_array_equal(features[:, 0], [(t in POWERS) / t for t in SPARSE_ROUNDS])
    np.testing.assert_array_equal(
        ids, [(t in POWERS) * (t.bit_length() - 1) for t in SPARSE_ROUNDS]
    )
    assert ids.max() < processes.Outliers().num_ids(MAX_HORIZON)


@pytest.mark.parametrize(("process", "power"), [(processes.Counter, 1), (processes.Reciprocal, -1)])
def test_a_power_of_the_round_stays_a_new_context_where_float32_merges_them(process, power):
    features, ids = sample_single_steps(process(), SPARSE_ROUNDS)
    np.testing.assert_allclose(features[:, 0], np.float64(SPARSE_ROUNDS) ** power, rtol=1e-6)
    assert len(set(features[:, 0])) < len(set(ids)) == len(SPARSE_ROUNDS)


@pytest.mark.parametrize(
    "power", [pytest.param(1, marks=pytest.mark.slow), 2, pytest.param(8, marks=pytest.mark.slow)]
)
def test_burst_k_stays_at_a_new_point_for_k_to_the_power_rounds(power):
    process = processes.Bursts(power)
    lengths = [burst**power for burst in range(1, 70_000)]
    starts = [t for t in itertools.accumulate(lengths, initial=1) if t <= MAX_HORIZON]
    sample = process.sample(SAMPLE_SIZE)
    np.testing.assert_array_equal(
        sample.context_id, np.searchsorted(starts, sample.round, "right") - 1
    )
    assert len(np.unique(sample.features)) == sample.context_id[-1] + 1
    assert all(process.num_ids(start) > context_id for context_id, start in enumerate(starts))
    assert process.num_ids(None) >= len(starts)
    last_burst = len(starts)
    (_, remaining_rounds), _ = kernels.jit(process.step)((last_burst - 1, 0), starts[-1], None)
    assert remaining_rounds == last_burst**power - 1


def test_a_functions_integers_are_exact_ids():
    process = processes.Function(lambda round, key: [2**30 + round % 2, 7])
    sample = process.sample(3)
    np.testing.assert_array_equal(sample.context_id, [[2**30 + 1, 7], [2**30, 7], [2**30 + 1, 7]])
    np.testing.assert_array_equal(sample.features, [[2.0**30, 7]] * 3)
    assert (process.space.low, process.space.high) == ((-np.inf,) * 2, (np.inf,) * 2)


def test_a_function_gets_a_new_key_each_round():
    process = processes.Function(lambda _, key: jax.random.uniform(key) ** 2, repeats=False)
    sample = process.sample(SAMPLE_SIZE)
    assert stats.kstest(sample.features[:, 0], np.sqrt).pvalue > MIN_P_VALUE
    np.testing.assert_array_equal(sample.context_id, sample.round)


def test_a_process_with_no_declared_class_is_only_known_to_be_in_all():
    assert processes.Function(lambda round, key: round, process_class=C2) not in C1
    for process in (processes.Function(lambda round, key: round), lambda round, key: round):
        assert process in ALL
        with pytest.raises(ValueError, match="does not declare its process_class"):
            assert process in C2


def test_a_process_must_define_its_space_and_step():
    with pytest.raises(TypeError, match="abstract methods 'space', 'step'"):
        processes.Process()
