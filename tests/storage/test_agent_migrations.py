"""Agents of format 1. The masked ones played 41 rounds over three contexts; the last is pending."""

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.paths import STORED
from ubjax.storage import archive
from ubjax.storage.renamed_fields import rename_fields


def read_stored_state(path):
    """The arrays as format 1 has them, by their paths."""
    header, arrays = archive.read(path, "agent", 1)
    entries = [entry for entry in rename_fields(header["layout"]) if entry.startswith("['state']")]
    paths = [entry.removeprefix("['state']").rpartition(": ")[0] for entry in entries]
    return dict(zip(paths, archive.list_arrays(arrays, "state"), strict=True))


@pytest.mark.parametrize("name", ["masked", "masked-float64"])
def test_every_unpacked_array_keeps_its_values(name):
    path = STORED / f"agent-1-{name}.npz"
    agent = ub.Agent.load(path)
    expected = read_stored_state(path)
    assert (agent.round, agent.pending) == (41, [41])
    for key_path, leaf in jax.tree.leaves_with_path(agent.state):
        name = jax.tree_util.keystr(key_path)
        if name.endswith(".available_rounds"):
            assert leaf.tolist() == [expected[name.replace("available_", "")]] * 3
        elif not name.endswith((".slots", ".key")):
            np.testing.assert_array_equal(leaf, expected[name], strict=True)


def test_packed_rows_of_float64_keep_their_values():
    path = STORED / "agent-1-masked-float64.npz"
    old_rows = read_stored_state(path)[".table.slots"]
    old_rows = old_rows[old_rows[:, -1] > 0]  # 3 words of key, 6 of residue, 6 of value, rounds
    agent = ub.Agent.load(path)
    agent.forget()
    losses = {}
    for context in (1, 2):
        agent.act(context_id=context, mask=[True, False, True])
        row = agent.state.table.row
        assert row.available_rounds.tolist() == [14, 13, 14]
        losses[context] = row.losses.value.tobytes()
    assert set(losses.values()) <= {words[9:15].tobytes() for words in old_rows}


def test_rows_of_nested_tables_stay_consistent():
    """Each of the three learners under `Corral` counts its own rounds in each context."""
    agent = ub.Agent.load(STORED / "agent-1-masked.npz")
    agent.update(1)
    seen_counts = set()
    for step in range(30):
        agent.act(context_id=step % 3, mask=[True] * 3)
        agent.update(0.5)
        ucb, per_context, exp3 = agent.state.states[1].table.row.states
        for weights in (per_context.table.row, exp3):
            assert weights.available_rounds.tolist() == [weights.rounds] * 3
        seen_counts.add(int(ucb.pulls.sum() + per_context.table.row.rounds + exp3.rounds))
    assert len(seen_counts) > 3
    assert max(seen_counts) <= 14 + 10


def continue_agent(name):
    agent = ub.Agent.load(STORED / f"agent-1-{name}.npz")
    before = agent.state
    agent.update(-30.0)
    for _ in range(12):
        agent.update(agent.act() - 0.5)
    return before, agent.state


def test_a_rule_on_unbounded_rewards_continues_as_format_1_did():
    before, after = continue_agent("unbounded")
    assert (before.counts.value.tolist(), before.rewards.value.tolist()) == ([1, 19], [0, 18])
    assert (after.counts.value.tolist(), after.rewards.value.tolist()) == ([13, 20], [-6, -12])


def test_gaussian_thompson_keeps_its_rewards():
    before, after = continue_agent("gaussian")
    assert (before.counts.value.tolist(), before.rewards.value.tolist()) == ([2, 18], [-1, 18])
    assert after.counts.value.sum() == 33


def test_gaussian_thompson_loads_with_its_default_scale():
    path = STORED / "agent-1-gaussian.npz"
    agent = ub.Agent.load(path, ub.GaussianThompson())
    assert agent.state.rewards.value.tolist() == [-1, 18]
    with pytest.raises(ValueError, match="scale"):
        ub.Agent.load(path, ub.GaussianThompson(2))
