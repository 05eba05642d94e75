"""Embedding of stored arrays in a pytree that has more leaves or longer axes.

Leaves are matched by path. Each stored array fills the leading slice of its leaf, and every other
entry keeps its initial value. The packed rows of context tables are embedded in the same way.

A state class can declare these hooks:

- `fixed_actions_reason`: why its arrays lose their meaning if the number of actions changes.
- `action_block_fields`: the names of the fields whose last axis is a sequence of blocks, each with
  one entry per action. Every block is extended.
- `complete_embedding(self, is_new, action_counts)` returns the node with corrected values. It gets
  NumPy arrays, which in a table have leading axes of rows. `is_new` is a node of the same class,
  with True for each entry that was not stored.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from ubjax.contexts.table import TableState, is_table
from ubjax.numerics.pytrees import flatten_arrays
from ubjax.storage.layouts import LeafType, pack_leaves, parse_layout, unpack_leaves

type _Arrays = dict[str, np.ndarray]
type ActionCounts = tuple[int, int]  # before and after


def embed_arrays(
    layout: Sequence[str],
    arrays: Iterable[np.ndarray],
    initial: Any,
    action_counts: ActionCounts | None = None,
) -> list[np.ndarray]:
    """Embeds a stored state in `initial`, and returns the result as `flatten_arrays` would.

    Args:
        layout: `describe_layout` of the stored state. Its paths must match those of `initial`.
        arrays: the stored arrays, in the order of `layout`.
        initial: the new learner's initial state.
        action_counts: the old and the new number of actions, if they differ. Any axis that changes
            must then be an axis of actions, or NotImplementedError is raised.
    """
    types = parse_layout(layout)
    stored = dict(zip(types, arrays, strict=True))
    return jax.tree.leaves(_Embedding(types, action_counts).embed(stored, _to_numpy(initial), ""))


def embed_rows(
    layout: Sequence[str], rows: np.ndarray, initial: Any, action_counts: ActionCounts | None = None
) -> np.ndarray:
    """`embed_arrays` for each row of uint32 words in `rows`, [n, width], which `pack` wrote."""
    types = parse_layout(layout)
    embedding = _Embedding(types, action_counts, rows.shape[:-1])
    return pack_leaves(
        embedding.embed(unpack_leaves(rows, types), _to_numpy(initial), ""), rows.shape[:-1]
    )


def unpack_rows(layout: Sequence[str], rows: np.ndarray) -> list[np.ndarray]:
    """The leaves of the packed `rows`, [n, width], each with a first axis of size n."""
    return list(unpack_leaves(rows, parse_layout(layout)).values())


@dataclasses.dataclass(frozen=True)
class _Embedding:
    types: dict[str, LeafType]  # of the stored leaves, by path
    action_counts: ActionCounts | None
    batch_shape: tuple[int, ...] = ()  # the leading axes of the stored arrays and of the result

    def embed(self, stored: _Arrays, node: Any, path: str, has_blocks: bool = False) -> Any:
        if isinstance(node, np.ndarray):
            return self._embed_leaf(stored.get(path), node, path, has_blocks)
        if is_table(node) and f"{path}.slots" in stored:
            return self._embed_table(stored, node, path)
        if self.action_counts and hasattr(node, "fixed_actions_reason"):
            raise NotImplementedError(node.fixed_actions_reason)
        block_names = [f".{name}" for name in getattr(node, "action_block_fields", ())]
        children, structure = jax.tree.flatten_with_path(node, lambda child: child is not node)
        names = [jax.tree_util.keystr(key) for key, _ in children]
        embedded = [
            self.embed(stored, child, path + name, has_blocks or name in block_names)
            for name, (_, child) in zip(names, children, strict=True)
        ]
        result = jax.tree.unflatten(structure, embedded)
        if not hasattr(node, "complete_embedding"):
            return result
        is_new = self._mark_new_entries(node, path)
        completed = result.complete_embedding(is_new, self.action_counts or (0, 0))
        return jax.tree.map(lambda new, old: np.asarray(new, old.dtype), completed, result)

    def _embed_leaf(
        self, stored: np.ndarray | None, initial: np.ndarray, path: str, has_blocks: bool
    ) -> np.ndarray:
        shape = *self.batch_shape, *initial.shape
        if stored is not None and stored.shape == shape:
            return stored.astype(initial.dtype, copy=False)
        result = np.array(np.broadcast_to(initial, shape), order="C")
        if stored is None:
            return result
        target = result
        if has_blocks and self.action_counts:
            old_count, new_count = self.action_counts
            block_count = stored.shape[-1] // old_count
            stored = stored.reshape(*stored.shape[:-1], block_count, old_count)
            target = result.reshape(*shape[:-1], block_count, new_count)
        self._check_axes(path, stored.shape, target.shape)
        target[tuple(map(slice, stored.shape))] = stored
        return result

    def _check_axes(self, path: str, old: tuple[int, ...], new: tuple[int, ...]) -> None:
        changes = [sizes for sizes in zip(old, new, strict=False) if sizes[0] != sizes[1]]
        is_supported = all(
            sizes == self.action_counts if self.action_counts else sizes[0] < sizes[1]
            for sizes in changes
        )
        if len(old) != len(new) or not is_supported:
            rank = len(self.batch_shape)
            raise NotImplementedError(
                f"its array {path} would change from the shape {list(old[rank:])} to "
                f"{list(new[rank:])}, which does not just extend an axis of actions"
            )

    def _embed_table(self, stored: _Arrays, table: TableState, path: str) -> TableState:
        """Each slot packs a hash key and a row. An empty slot's hash key ends in 0."""
        unpacked = self.embed(
            {name: array for name, array in stored.items() if name != f"{path}.slots"},
            dataclasses.replace(table, slots=None),  # type: ignore[arg-type]
            path,
        )
        old_slots = stored[f"{path}.slots"]
        key_width = len(table.hash_key)
        is_used = old_slots[..., key_width - 1] != 0
        keys, rows = np.split(old_slots[is_used], [key_width], 1)
        row_path = f"{path}.row"
        row_types = {name: leaf for name, leaf in self.types.items() if name.startswith(row_path)}
        embedding = dataclasses.replace(self, batch_shape=(len(rows),))
        embedded = embedding.embed(unpack_leaves(rows, row_types), table.row, row_path)
        slots = np.zeros((*is_used.shape, table.slots.shape[-1]), np.uint32)
        slots[is_used] = pack_leaves((keys, embedded), (len(rows),))
        return dataclasses.replace(unpacked, slots=slots)

    def _mark_new_entries(self, node: Any, path: str) -> Any:
        def mark_leaf(key_path: Any, leaf: np.ndarray) -> np.ndarray:
            is_new = np.ones(leaf.shape, bool)
            if leaf_type := self.types.get(path + jax.tree_util.keystr(key_path)):
                is_new[tuple(map(slice, leaf_type[1]))] = False
            return is_new

        return jax.tree.map_with_path(mark_leaf, node)


def _to_numpy(tree: Any) -> Any:
    return jax.tree.unflatten(jax.tree.structure(tree), map(np.asarray, flatten_arrays(tree)))
