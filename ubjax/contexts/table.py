"""One row of state per distinct context, with exact lookups."""

import dataclasses
import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.contexts.fingerprint import FINGERPRINT_WIDTH, compute_fingerprint
from ubjax.core.interfaces import Observation
from ubjax.core.problem import Problem, UnsuitableProblemError
from ubjax.numerics.control import any_seed, select, when_any
from ubjax.numerics.hashing import mix_bits
from ubjax.numerics.packing import pack, to_words, unpack
from ubjax.numerics.records import state_class

MAX_CAPACITY = 2**29
_SLOTS_PER_CONTEXT = 2  # of a hashed table, which is therefore at most half full
# A growable table is still addressed directly if it has this few ids, or this many rounds per id.
_MAX_CHEAP_ID_COUNT = 2**16
_MIN_ROUNDS_PER_ID = 4


class Addressing(enum.StrEnum):
    """How a table maps a context to a slot."""

    HASHED = "hashed"  # open addressing by double hashing
    DIRECT = "direct"  # the slot is the context id
    TRANSIENT = "transient"  # only the open row exists, for contexts that never repeat


class _Probe(NamedTuple):
    """The state of a search for a hash key."""

    step_count: jax.Array  # the number of slots passed so far
    is_found: jax.Array
    is_empty: jax.Array
    should_continue: jax.Array


@state_class
class TableState:
    """The rows, packed as words, and the open row: the only one that can be read or changed.

    The open row is written back when another is opened, so a round costs one write and one read.
    """

    row: Any  # the open row, any pytree
    hash_key: jax.Array  # [key width] uint32: the open row's context; ends in 0 in an empty slot
    slot: jax.Array  # [] int32: the open row's slot
    slots: jax.Array  # [slot count + 1, key width + row width] uint32; the last is a dummy
    size: jax.Array  # [] int32: contexts added to a hashed table
    longest_probe: jax.Array  # [] int32
    evictions: jax.Array  # [] int32

    def with_row(self, row: Any) -> TableState:
        return dataclasses.replace(self, row=row)


@dataclasses.dataclass(frozen=True)
class ContextTable:
    """The shape of a table, and its operations.

    Attributes:
        capacity: a power of two; this many contexts always have their own rows. Beyond that, a new
            context may evict an old one.
        addressing: how a context is mapped to a slot.
    """

    capacity: int
    addressing: Addressing = Addressing.HASHED

    @classmethod
    def for_problem(cls, problem: Problem, capacity: int | None = None) -> ContextTable:
        """The cheapest table that never evicts, unless `capacity` asks for a smaller one."""
        if not problem.contexts_repeat:
            return cls(1, Addressing.TRANSIENT)
        context_count = capacity or problem.max_contexts or problem.num_ids
        if context_count is None:
            raise UnsuitableProblemError(
                "the context table cannot be sized, as the problem does not bound its contexts: "
                "bind to env.problem_for(horizon), or give the learner a capacity"
            )
        is_direct = (
            problem.num_ids is not None and problem.num_ids <= _SLOTS_PER_CONTEXT * context_count
        )
        should_grow = capacity is None and not (is_direct and _has_few_ids(problem))
        if problem.table_capacity and should_grow:
            return cls(
                _round_up_to_power_of_two(min(context_count, problem.table_capacity, MAX_CAPACITY))
            )
        if context_count > MAX_CAPACITY:
            raise UnsuitableProblemError(
                f"a context table holds at most {MAX_CAPACITY:,} contexts, not {context_count:,}: "
                "shorten the horizon, or give the learner a capacity"
            )
        if is_direct and problem.num_ids:
            return cls(_round_up_to_power_of_two(problem.num_ids), Addressing.DIRECT)
        return cls(_round_up_to_power_of_two(context_count))

    @property
    def _slot_count(self) -> int:
        if self.addressing == Addressing.HASHED:
            return _SLOTS_PER_CONTEXT * self.capacity
        return self.capacity if self.addressing == Addressing.DIRECT else 0

    def init(self, row: Any) -> TableState:
        """An empty table of rows shaped like `row`."""
        key_width = FINGERPRINT_WIDTH if self.addressing == Addressing.HASHED else 1
        hash_key = jnp.zeros(key_width, jnp.uint32)
        zero = jnp.int32(0)
        return TableState(
            row=row,
            hash_key=hash_key,
            slot=jnp.int32(self._slot_count),
            slots=jnp.zeros((self._slot_count + 1, len(pack((hash_key, row)))), jnp.uint32),
            size=zero,
            longest_probe=zero,
            evictions=zero,
        )

    def open(self, state: TableState, observation: Observation, initial_row: Any) -> TableState:
        """Opens this context's row, which starts as `initial_row` if the context is new."""
        if self.addressing == Addressing.TRANSIENT:
            return dataclasses.replace(state, row=initial_row, hash_key=to_words(observation.round))
        state = _write_back(state)
        if self.addressing == Addressing.DIRECT:
            hash_key = jnp.ones(1, jnp.uint32)
            slot = jnp.asarray(observation.context_id, jnp.int32)
        else:
            hash_key = compute_fingerprint(observation)
            state, slot = self._find_or_allocate_slot(state, hash_key)
        state = _read_row(state, slot)
        row = select(jnp.all(state.hash_key == hash_key), state.row, initial_row)
        return dataclasses.replace(state, row=row, hash_key=hash_key)

    @staticmethod
    def get_handle(state: TableState) -> tuple[jax.Array, jax.Array]:
        """The open row's slot and hash key, with which `reopen` finds it again."""
        return state.slot, state.hash_key

    def reopen(
        self, state: TableState, handle: tuple[jax.Array, jax.Array]
    ) -> tuple[TableState, jax.Array]:
        """Opens the row of `handle` again. Also returns whether it has survived eviction."""
        slot, hash_key = handle
        # Without delayed feedback, the handle holds the state's own tracers.
        if slot is state.slot and hash_key is state.hash_key:
            return state, jnp.bool_(True)

        def load_row(state: TableState) -> TableState:
            state = _write_back(state)
            if self.addressing != Addressing.HASHED:
                return _read_row(state, slot)
            # The row has another slot if the table has grown since.
            _, current_slot = self._find_or_allocate_slot(state, hash_key)
            return _read_row(state, current_slot)

        state = when_any(
            (slot != state.slot) | jnp.any(hash_key != state.hash_key), load_row, state
        )
        return state, jnp.all(state.hash_key == hash_key)

    def _find_or_allocate_slot(
        self, state: TableState, hash_key: jax.Array
    ) -> tuple[TableState, jax.Array]:
        """Finds the slot that holds `hash_key`, or else allocates one and updates the counters."""
        slot_mask = self._slot_count - 1
        home, stride = _compute_probe_sequence(hash_key, slot_mask)
        is_full = state.size >= self.capacity
        max_probe_count = jnp.where(is_full, state.longest_probe, slot_mask)

        def inspect_slot(probe: _Probe) -> _Probe:
            slot = (home + probe.step_count * stride) & slot_mask
            stored_key = _read_words(state.slots, slot, FINGERPRINT_WIDTH)
            is_found = jnp.all(stored_key == hash_key)
            is_empty = stored_key[-1] == 0
            should_continue = ~(is_found | is_empty) & (probe.step_count < max_probe_count)
            return _Probe(probe.step_count + should_continue, is_found, is_empty, should_continue)

        true = jnp.bool_(True)
        probe = jax.lax.while_loop(
            lambda probe: any_seed(probe.should_continue),
            inspect_slot,
            _Probe(jnp.int32(0), true, true, true),
        )
        # A full table puts a new context in its home slot, which breaks no other probe sequence.
        is_eviction = is_full & ~probe.is_found & ((probe.step_count > 0) | ~probe.is_empty)
        probe_count = jnp.where(is_eviction, 0, probe.step_count)
        state = dataclasses.replace(
            state,
            size=state.size + (~probe.is_found & ~is_eviction),
            longest_probe=jnp.maximum(state.longest_probe, probe_count),
            evictions=state.evictions + is_eviction,
        )
        return state, (home + probe_count * stride) & slot_mask


def select_state(should_keep: jax.Array, new: Any, old: Any) -> Any:
    """`select` between a learner's states before and after one method, without copying a table.

    One method changes a table's slots only by writing back the open row, which is safe to keep.
    """

    def select_node(after: Any, before: Any) -> Any:
        if not is_table(after):
            return after if after is before else jnp.where(should_keep, after, before)
        without_slots = (dataclasses.replace(table, slots=None) for table in (after, before))
        return dataclasses.replace(select(should_keep, *without_slots), slots=after.slots)

    return jax.tree.map(select_node, new, old, is_leaf=is_table)


def restore_state(new: Any, old: Any) -> Any:
    """A state equal to `old`, made from the state after one method without copying a table."""

    def restore_node(after: Any, before: Any) -> Any:
        if not is_table(after):
            return before
        words = _read_words(before.slots, before.slot, before.slots.shape[1])
        return dataclasses.replace(before, slots=after.slots.at[before.slot].set(words))

    return jax.tree.map(restore_node, new, old, is_leaf=is_table)


def is_table(node: Any) -> bool:
    return isinstance(node, TableState)


def find_tables(state: Any) -> list[TableState]:
    return list(filter(is_table, jax.tree.leaves(state, is_table)))


def find_hashed_tables(state: Any) -> list[TableState]:
    return [table for table in find_tables(state) if table.hash_key.shape[-1] == FINGERPRINT_WIDTH]


def grow_tables(state: Any, template: Any) -> Any:
    """NumPy states with a first axis of seeds, whose tables take the sizes of `template`'s."""

    def grow_node(node: Any, node_template: Any) -> Any:
        if not is_table(node) or node.slots.shape[1:] == node_template.slots.shape:
            return node
        slots = np.zeros((len(node.slots), *node_template.slots.shape), np.uint32)
        slot, longest_probe = np.array(
            list(map(_rehash, node.slots, slots, node.hash_key, strict=True)), np.int32
        ).T
        return dataclasses.replace(node, slots=slots, slot=slot, longest_probe=longest_probe)

    nodes, structure = jax.tree.flatten(state, is_table)
    return jax.tree.unflatten(
        structure, map(grow_node, nodes, jax.tree.leaves(template, is_table), strict=True)
    )


def _rehash(old_slots: np.ndarray, slots: np.ndarray, open_hash_key: np.ndarray) -> tuple[int, int]:
    """Fills the empty `slots`. Returns the open row's slot, and the longest probe sequence."""
    is_occupied = old_slots[:-1, FINGERPRINT_WIDTH - 1] != 0
    rows = old_slots[:-1][is_occupied]
    # A new context's open row is not in the slots yet. It is written before it is next read.
    if open_hash_key[-1] and not (rows[:, :FINGERPRINT_WIDTH] == open_hash_key).all(1).any():
        rows = np.vstack([rows, np.resize(open_hash_key, slots.shape[1])])
    slot_mask = len(slots) - 2
    open_slot = slot_mask + 1  # the dummy slot
    probe_count = -1
    while len(rows):
        probe_count += 1
        home, stride = _compute_probe_sequence(rows.T, slot_mask)
        targets = (home + np.int32(probe_count) * stride) & slot_mask
        is_placed = np.zeros(len(rows), bool)
        is_placed[np.unique(targets, return_index=True)[1]] = True
        is_placed &= slots[targets, FINGERPRINT_WIDTH - 1] == 0
        slots[targets[is_placed]] = rows[is_placed]
        is_open = is_placed & (rows[:, :FINGERPRINT_WIDTH] == open_hash_key).all(1)
        open_slot = targets[is_open].item() if is_open.any() else open_slot
        rows = rows[~is_placed]
    return open_slot, max(probe_count, 0)


def _compute_probe_sequence(hash_key: Any, slot_mask: int) -> tuple[Any, Any]:
    """The first slot to probe, and an odd stride, which visits every slot up to `slot_mask`."""
    scrambled = mix_bits(hash_key[0] + mix_bits(hash_key[1]))
    return (scrambled & slot_mask).astype(np.int32), (mix_bits(scrambled) & slot_mask | 1).astype(
        np.int32
    )


def _has_few_ids(problem: Problem) -> bool:
    """Whether a row for each id costs little, or most ids will be seen anyway."""
    return (problem.num_ids or 0) <= max(
        _MAX_CHEAP_ID_COUNT, (problem.max_rounds or 0) // _MIN_ROUNDS_PER_ID
    )


def _round_up_to_power_of_two(minimum: int) -> int:
    return 1 << (minimum - 1).bit_length()


def _read_words(slots: jax.Array, slot: jax.Array, width: int) -> jax.Array:
    """The first `width` words of a slot."""
    return jax.lax.dynamic_slice(
        slots, (slot, jnp.int32(0)), (1, width), allow_negative_indices=False
    )[0]


def _write_back(state: TableState) -> TableState:
    """Stores the open row in its slot."""
    words = pack((state.hash_key, state.row))
    # The slot is in range. Any other mode would branch on that, in each lane.
    slots = state.slots.at[state.slot].set(words, mode="clip", wrap_negative_indices=False)
    return dataclasses.replace(state, slots=slots)


def _read_row(state: TableState, slot: jax.Array) -> TableState:
    """Opens the row in `slot`, discarding the open one."""
    words = _read_words(state.slots, slot, state.slots.shape[1])
    hash_key, row = unpack(words, (state.hash_key, state.row))
    return dataclasses.replace(state, row=row, hash_key=hash_key, slot=slot)
