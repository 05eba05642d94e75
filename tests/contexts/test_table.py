import collections
import functools
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

import ubjax as ub
from tests import kernels
from ubjax.compiler.lowering import lower_graph
from ubjax.compiler.schedule import choose_cpu_schedule
from ubjax.contexts.fingerprint import compute_fingerprint
from ubjax.contexts.ids import assign_dense_ids
from ubjax.contexts.table import Addressing, ContextTable
from ubjax.engine.settings import Settings
from ubjax.engine.simulate import prepare_single_run
from ubjax.memory import count_bytes

LENGTH = 96
IDS = st.integers(-(2**31), 2**31 - 1)
FLOATS = st.sampled_from([0.0, -0.0, 1.0]) | st.floats(width=32, allow_nan=False)


def draw_sequences(contexts, min_count, max_count):
    """A strategy for sequences of `min_count` to `max_count` distinct contexts, with repeats."""

    def shuffle(pool, seed):
        generator = np.random.default_rng(seed)
        indices = np.append(np.arange(len(pool)), generator.integers(len(pool), size=LENGTH))
        return [pool[index] for index in generator.permutation(indices[:LENGTH])]

    pools = st.lists(contexts, min_size=min_count, max_size=max_count, unique=True)
    return st.builds(shuffle, pools, st.integers(0, 2**32))


def count_visits(table, features=None, ids=None):
    return compile_visits(table)(features, ids)


@functools.cache
def compile_visits(table):
    return kernels.jit(functools.partial(scan_visits, table))


def scan_visits(table, features, ids):
    """Each round's visit count and first round, as kept by the table; and its evictions."""
    length = len(features if ids is None else ids)
    features = jnp.zeros((length, 0)) if features is None else features
    rounds = jnp.arange(length, dtype=jnp.int32)
    observations = ub.Observation(round=rounds, features=features, context_id=ids)

    def visit(state, observation):
        state = table.open(state, observation, (jnp.int32(0), observation.round))
        row = state.row[0] + 1, state.row[1]
        return state.with_row(row), jnp.stack(row)

    state, rows = jax.lax.scan(visit, table.init((jnp.int32(0), jnp.int32(0))), observations)
    return rows, state.evictions


def count_with_a_dict(contexts):
    visits = collections.Counter()
    first_rounds = {}
    rows = []
    for round, context in enumerate(contexts):
        visits[context] += 1
        rows.append([visits[context], first_rounds.setdefault(context, round)])
    return rows


def assert_agrees_with_a_dict(table, contexts, **observed):
    rows, evictions = count_visits(table, **observed)
    assert (rows.tolist(), evictions) == (count_with_a_dict(contexts), 0)


@pytest.mark.parametrize("capacity", [16, 32, 1024])
@given(ids=draw_sequences(IDS, 1, 16))
def test_ids_agree_with_a_dict_whatever_the_capacity(capacity, ids):
    assert_agrees_with_a_dict(ContextTable(capacity), ids, ids=np.int32(ids))


@given(draw_sequences(IDS, 31, 32))
def test_a_full_or_nearly_full_table_agrees_with_a_dict(ids):
    assert_agrees_with_a_dict(ContextTable(32), ids, ids=np.int32(ids))


@given(draw_sequences(st.integers(0, 15), 1, 16))
def test_a_directly_addressed_table_agrees_with_a_dict(ids):
    assert_agrees_with_a_dict(ContextTable(16, Addressing.DIRECT), ids, ids=np.int32(ids))


@pytest.mark.parametrize("dimension", [1, 2, 3, 7])
@given(data=st.data())
def test_float_vectors_agree_with_a_dict(dimension, data):
    vectors = data.draw(draw_sequences(st.tuples(*[FLOATS] * dimension), 1, 16))
    assert_agrees_with_a_dict(ContextTable(16), vectors, features=np.float32(vectors))


@given(ids=draw_sequences(IDS, 1, 16), vectors=draw_sequences(st.tuples(FLOATS), 1, 4))
def test_ids_identify_the_context_when_there_are_features_too(ids, vectors):
    observed = {"ids": np.int32(ids), "features": np.float32(vectors)}
    assert_agrees_with_a_dict(ContextTable(16), ids, **observed)


@pytest.mark.parametrize("dimension", [1, 5])
def test_minus_zero_is_zero(dimension):
    features = np.tile(np.float32([[0.0], [-0.0]]), dimension)
    assert_agrees_with_a_dict(ContextTable(16), [0, 0], features=features)


def test_the_smallest_floats_are_not_zero():
    values = [0.0, 1e-45, -1e-45, 1e-40]
    assert_agrees_with_a_dict(ContextTable(16), values, features=np.float32(values)[:, None])


def test_64_bit_ids_and_floats_keep_all_their_bits():
    ids = [1, 2**32 + 1, 2**32, 0, 1, 2**32]
    values = [1.0, 1 + 1e-15, 0.0, -0.0, 1.0]
    with jax.enable_x64():
        assert_agrees_with_a_dict(ContextTable(16), ids, ids=np.int64(ids))
        assert_agrees_with_a_dict(ContextTable(16), values, features=np.array(values)[:, None])


@given(draw_sequences(IDS, 9, 40))
def test_an_overfull_table_counts_evictions_and_never_merges_contexts(ids):
    rows, evictions = count_visits(ContextTable(8), ids=np.int32(ids))
    for round, (visits, first) in enumerate(rows.tolist()):
        assert ids[first] == ids[round]
        assert visits == ids[first : round + 1].count(ids[round])
    rows_started = int((rows[:, 0] == 1).sum())
    assert rows_started - len(set(ids)) <= evictions <= rows_started - 8


def test_simulate_reports_evictions():
    env = ub.envs.Contextual(ub.envs.processes.FiniteSupport(100), ub.envs.mechanisms.Threshold())
    with pytest.warns(UserWarning, match="too small and evicted"):
        result = ub.simulate(ub.PerContext(ub.Exp3(), capacity=4), env, horizon=200, seeds=4)
    assert (result.evictions > 100).all()


@pytest.mark.parametrize("seed_count", [1, 16])
@pytest.mark.parametrize("context_count", [2**14, 2**20], ids=["direct", "hashed"])
@pytest.mark.parametrize(
    "learner",
    [
        functools.partial(ub.PerContext, ub.Exp3()),
        pytest.param(ub.UniversalRule, marks=pytest.mark.slow),
    ],
)
@pytest.mark.usefixtures("on_cpu")
def test_no_round_copies_the_table(learner, context_count, seed_count):
    users = ub.envs.processes.FiniteSupport(context_count)
    env = ub.envs.Delayed(ub.envs.Contextual(users, ub.envs.mechanisms.Threshold()), [0, 2])
    settings = Settings.from_arguments(99, seed_count, 0, 1, (), seed_count)
    run = prepare_single_run(learner(capacity=2**14), env, settings)
    program = run.programs.advance
    schedule = choose_cpu_schedule(program.summary, seed_count)
    scratch_bytes = lower_graph(program.graph, len(program.shared_types), schedule).scratch_bytes
    assert scratch_bytes < seed_count * count_bytes(run.programs.state_types.states.learner) / 4


def test_batched_seeds_have_independent_tables():
    ids = np.random.default_rng(0).integers(32, size=(8, LENGTH), dtype=np.int32) * 1_000_003
    rows, _ = kernels.jit(jax.vmap(lambda ids: scan_visits(ContextTable(32), None, ids)))(ids)
    assert rows.tolist() == [count_with_a_dict(seed_ids) for seed_ids in ids.tolist()]


def test_rows_of_any_type_survive_packing():
    table = ContextTable(4)
    key = jax.random.key(7)
    row = {"flag": jnp.array([True, False]), "small": jnp.int8(-3), "half": jnp.float16(0.1)}
    row |= {"matrix": jnp.array([[1e-3, -jnp.inf]]), "key": key}
    zero_row = jax.tree.map(jnp.zeros_like, row)

    @kernels.jit
    def store_and_fetch(row):
        first, other = (ub.Observation(round=1, context_id=jnp.int32(n)) for n in (5, 6))
        state = table.open(table.init(zero_row), first, zero_row).with_row(row)
        return table.open(table.open(state, other, zero_row), first, zero_row).row

    for name, value in store_and_fetch(row).items():
        assert value.dtype == row[name].dtype
        assert (value == row[name]).all()


@pytest.mark.parametrize(
    ("problem_fields", "capacity", "expected"),
    [
        ({"max_contexts": 1000}, None, ContextTable(1024)),
        ({"max_contexts": 1024}, None, ContextTable(1024)),
        ({"max_contexts": 1000}, 5, ContextTable(8)),
        ({"num_ids": 50}, None, ContextTable(64, Addressing.DIRECT)),
        ({"num_ids": 10**9, "max_contexts": 100}, None, ContextTable(128)),
        ({"contexts_repeat": False}, None, ContextTable(1, Addressing.TRANSIENT)),
    ],
)
def test_the_table_is_sized_from_the_problem(problem_fields, capacity, expected):
    assert (
        ContextTable.for_problem(ub.Problem(ub.Finite(2), **problem_fields), capacity) == expected
    )


def test_all_binary_vectors_of_length_17_have_distinct_fingerprints():
    vectors = np.float32(np.arange(2**17)[:, None] >> np.arange(17) & 1)
    fingerprints = kernels.vmap(lambda x: compute_fingerprint(ub.Observation(round=1, features=x)))(
        vectors
    )
    assert len(set(map(tuple, fingerprints.tolist()))) == 2**17


def test_dense_ids_compare_values_before_any_cast():
    timestamps = np.array([[1.7e9, 0.0], [1.7e9 + 1, 0.0], [1.7e9, -0.0]])
    assert assign_dense_ids(timestamps).tolist() == [0, 1, 0]
    assert assign_dense_ids(np.array([2**60, 2**60 + 1, 2**60])).tolist() == [0, 1, 0]


@pytest.mark.parametrize("has_collisions", [False, True])
@pytest.mark.parametrize("value_count", [2, 10**6])
def test_dense_ids_number_rows_by_first_appearance(monkeypatch, has_collisions, value_count):
    if has_collisions:
        monkeypatch.setattr("ubjax.contexts.ids._MULTIPLIER", 0)
    rows = np.random.default_rng(0).integers(value_count, size=(2000, 9)).astype(float)
    rows[-1] = rows[-2]  # below the sample of rows
    id_by_row = {}
    expected = [id_by_row.setdefault(tuple(row), len(id_by_row)) for row in rows.tolist()]
    assert assign_dense_ids(rows).tolist() == expected
    assert assign_dense_ids(np.array([np.nan, 1, -np.nan])).tolist() == [0, 1, 0]


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_dense_ids_allocate_less_than_8_bytes_per_cell(dtype):
    rows = np.zeros((4000, 64), dtype)
    assign_dense_ids(rows[:2])  # Imports pandas before the measurement.
    tracemalloc.start()
    assign_dense_ids(rows)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < rows.nbytes + 4 * rows.size  # pandas copies the array once.
