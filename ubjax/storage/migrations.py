"""Upgrades of stored files, one format version at a time. They run in memory, on every read.

A migration takes a file's header and arrays, and returns those of the next version. If only the
header was read, there are no arrays. It uses no learner, whose code may change.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ubjax.storage.layouts import Leaf, parse_layout, parse_layout_entry
from ubjax.storage.renamed_fields import rename_fields
from ubjax.storage.root_panels import split_roots

type Contents = tuple[dict[str, Any], dict[str, np.ndarray]]
type Migration = Callable[[dict[str, Any], dict[str, np.ndarray]], Contents]

_MIGRATIONS: dict[tuple[str, int], Migration] = {}


def migrate(header: dict[str, Any], arrays: dict[str, np.ndarray], version: int) -> Contents:
    """The contents of a file as this format version would have stored them."""
    for old_version in range(header["format_version"], version):
        header, arrays = _MIGRATIONS[header["kind"], old_version](header, arrays)
        header = header | {"format_version": old_version + 1}
    return header, arrays


def _register_migration(kind: str, old_version: int) -> Callable[[Migration], Migration]:
    return lambda migration: _MIGRATIONS.setdefault((kind, old_version), migration)


def _transform_state(
    header: dict[str, Any],
    arrays: dict[str, np.ndarray],
    transform: Callable[[list[Leaf]], list[Leaf]],
    prefix: str = "",
) -> Contents:
    """Transforms the state's arrays, whose entries end the layout and start with `prefix`."""
    entries = [entry for entry in header["layout"] if entry.startswith(prefix)]
    if arrays:
        values = [arrays[f"state{index}"] for index in range(len(entries))]
    else:
        values = [np.empty((0, *shape), dtype) for dtype, shape in parse_layout(entries).values()]
    pairs = zip(map(parse_layout_entry, entries), values, strict=True)
    leaves = transform([Leaf(*fields, array) for fields, array in pairs])
    layout = [entry for entry in header["layout"] if not entry.startswith(prefix)]
    layout += [leaf.format_entry() for leaf in leaves]
    state = {f"state{index}": leaf.values for index, leaf in enumerate(leaves) if arrays}
    return header | {"layout": layout}, arrays | state


_FORMAT_1_MAX_SEEDS_LAST_SIZE = 256
_FORMAT_2_NAMES = {
    r"^\.states\.waiting\.entries": ".states.queue.entries",
    r"^\.states\.waiting\.following": ".states.queue.successors",
    r"^\.states\.waiting\.first": ".states.queue.heads",
    r"^\.states\.waiting\.last": ".states.queue.tails",
    r"^\.fault$": ".error_code",
    r"^\.fault_round$": ".error_round",
}


@_register_migration("checkpoint", 1)
def _move_seeds_first(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    """Format 1 has the seeds on the last axis, except in states of over 256 elements per seed.

    It also keeps the repeated seeds that pad a batch, and not the seeds' indices.
    """
    if "experiment" in header:
        return header | {"library": None}, arrays
    if "layout" not in header:
        return header, arrays
    seeds = np.array(header["seeds"], np.uint32)
    layout = [".seed_index: uint32[]"]
    leaves = [seeds]
    for index, entry in enumerate(header["layout"]):
        path, dtype, shape = parse_layout_entry(entry)
        is_large = math.prod(shape) // header["size"] > _FORMAT_1_MAX_SEEDS_LAST_SIZE
        seed_axis = 0 if is_large and path.startswith(".states") else len(shape) - 1
        del shape[seed_axis]
        for pattern, name in _FORMAT_2_NAMES.items():
            path = re.sub(pattern, name, path)
        layout.append(f"{path}: {dtype}{shape}")
        if arrays:
            leaves.append(np.moveaxis(arrays[f"progress{index}"], seed_axis, 0)[: len(seeds)])
    header = header | {"layout": layout, "table_capacity": None, "backend": "xla"}
    return header, {f"state{index}": leaf for index, leaf in enumerate(leaves) if arrays}


@_register_migration("checkpoint", 2)
def _add_revisions(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    """Format 3 records the algorithm revision of each batch. Earlier batches have revision 0."""
    if "experiment" in header:
        experiment = _allow_default_scale(header["experiment"])
        revisions = [0] * len(experiment["order"])
        return header | {"experiment": experiment, "revisions": revisions}, arrays
    if "pieces" in header:
        return header | {"pieces": [piece | {"revision": 0} for piece in header["pieces"]]}, arrays
    return header | {"revision": 0, "layout": rename_fields(header["layout"])}, arrays


@_register_migration("checkpoint", 3)
def _list_runs(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    """In format 4, the lanes of a batch may belong to several runs."""
    if "pieces" in header:
        pieces = [piece | {"runs": [piece["run"]]} for piece in header["pieces"]]
        return header | {"pieces": pieces}, arrays
    return header | {"runs": [header["run"]]} if "run" in header else header, arrays


@_register_migration("checkpoint", 4)
def _split_checkpoint_roots(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    return _transform_state(header, arrays, split_roots) if "layout" in header else (header, arrays)


def _allow_default_scale(description: Any) -> Any:
    """The default `scale` of `GaussianThompson` was 1, and is now None."""
    if isinstance(description, list):
        return list(map(_allow_default_scale, description))
    if not isinstance(description, dict):
        return description
    if description == {"type": "GaussianThompson", "scale": 1}:
        return description | {"scale": {"one of": [1, None]}}
    return {name: _allow_default_scale(value) for name, value in description.items()}


@_register_migration("agent", 1)
def _upgrade_agent(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    """Format 1's models did not standardise unbounded inputs, so migrated ones do not."""
    problem = header["problem"] | {"standardized_rewards": True, "standardized_features": True}
    accepted = _allow_default_scale(header["learner"])
    header, arrays = _add_available_rounds(
        header | {"problem": problem, "accepted": accepted}, arrays
    )
    return header | {"layout": rename_fields(header["layout"])}, arrays


def _add_available_rounds(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    """Under masks, format 2 counts the rounds in which each action of EXP3's weights was available.

    Each count starts as the number of all rounds, so the actions keep their weights.
    """
    if not header["problem"]["masked"]:
        return header, arrays
    return _transform_state(header, arrays, _insert_available_rounds, "['state']")


def _insert_available_rounds(leaves: list[Leaf]) -> list[Leaf]:
    """Inserts an `available_rounds` leaf before each EXP3 `losses`, in packed table rows too.

    It only copies values, so applied to the indices of a row's words it returns their new order.
    """
    by_path = {leaf.path: leaf for leaf in leaves}
    result = []
    for leaf in leaves:
        weights = leaf.path.removesuffix(".losses.residue")
        table = leaf.path.removesuffix(".slots")
        if weights != leaf.path and (rounds := by_path.get(f"{weights}.rounds")):
            counts = np.repeat(rounds.values[..., None], leaf.shape[-1], -1)
            result.append(Leaf(f"{weights}.available_rounds", "int32", leaf.shape, counts))
        if table != leaf.path and f"{table}.longest_probe" in by_path:
            prefixes = f"{table}.label", f"{table}.row"
            packed = [field for field in leaves if field.path.startswith(prefixes)]
            repacked = _insert_available_rounds(_index_words(packed))
            word_order = np.concatenate([field.values.ravel() for field in repacked])
            values = leaf.values[..., word_order]
            leaf = leaf._replace(shape=list(values.shape), values=values)
        result.append(leaf)
    return result


def _index_words(leaves: list[Leaf]) -> list[Leaf]:
    """The leaves, with the indices of their 32-bit words in a packed row as their values."""
    result = []
    start = 0
    for leaf in leaves:
        is_wide = leaf.dtype.endswith("64") or leaf.dtype.startswith("key")
        shape = [*leaf.shape, 2] if is_wide else leaf.shape
        result.append(leaf._replace(values=start + np.arange(math.prod(shape)).reshape(shape)))
        start += math.prod(shape)
    return result


@_register_migration("agent", 2)
def _add_schema_and_history(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    """Format 3 names the actions, and has encoders and a history. Older agents use indices.

    Its `UniversalMixture` has more arrays, so the reader must embed an older one's in those.
    """
    problem = header["problem"]
    schema = dict.fromkeys(("encoder", "action_encoder", "action_features")) | {
        "names": list(range(problem["actions"].get("size", 0))),
        "removed": [],
        "added": [],
    }
    # Format 1 lacks `uses_dense_ids`. It hashed the ids only for a built-in learner with features.
    was_hashed = header["built_in"] and problem["features"]["low"]
    added = {"schema": schema, "is_masked": problem["masked"], "history_size": 0}
    added["needs_embedding"] = any(".blend.by_action: " in entry for entry in header["layout"])
    history: dict[str, Any] = {
        "history_rounds": np.zeros(0, np.int64),
        "history": np.zeros(0, np.uint32),
    }
    return {"uses_dense_ids": not was_hashed} | header | added, arrays | history if arrays else {}


@_register_migration("agent", 3)
def _split_agent_roots(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Contents:
    return _transform_state(header, arrays, split_roots, "['state']")
