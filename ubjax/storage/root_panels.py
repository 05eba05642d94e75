"""The migration of each `Posterior`'s root from a dense matrix to triangular panels."""

import itertools
import math
import re

import numpy as np

from ubjax.numerics.panels import split_panels
from ubjax.storage.layouts import Leaf, pack_leaves, parse_layout, unpack_leaves

_FIELD_NAMES = (["value"], ["anchor", "recent_sum", "term_count", "value"])  # plain or compensated


def split_roots(leaves: list[Leaf]) -> list[Leaf]:
    """Replaces each `roots` by a tuple of panels, in the packed rows of tables too."""
    paths = {leaf.path for leaf in leaves}
    result = []
    for parent, group in itertools.groupby(leaves, lambda leaf: leaf.path.rpartition(".")[0]):
        fields = list(group)
        names = [leaf.path.removeprefix(f"{parent}.") for leaf in fields]
        owner = parent.removesuffix(".roots")
        if names in _FIELD_NAMES and owner != parent and f"{owner}.weights.value" in paths:
            result += _split_root(parent, dict(zip(names, fields, strict=True)))
        elif f"{parent}.slots" in paths and f"{parent}.longest_probe" in paths:
            result += [
                _repack_slots(parent, leaf, leaves) if name == "slots" else leaf
                for name, leaf in zip(names, fields, strict=True)
            ]
        else:
            result += fields
    return result


def _split_root(path: str, fields: dict[str, Leaf]) -> list[Leaf]:
    """A compensated sum starts again from its value."""
    roots = fields["value"].values
    if len(split_panels(roots)) > 1:
        roots = _make_triangular(roots)
    result = []
    for index, panel in enumerate(split_panels(roots)):
        for name, leaf in fields.items():
            if name != "term_count":
                leaf = leaf._replace(shape=[*leaf.shape[:-2], *panel.shape[-2:]], values=panel)
            initialize = np.copy if name in ("anchor", "value") else np.zeros_like
            values = initialize(leaf.values, order="C")
            result.append(leaf._replace(path=f"{path}[{index}].{name}", values=values))
    return result


def _make_triangular(roots: np.ndarray) -> np.ndarray:
    """Upper triangular matrices U with U U^T = S S^T, by an RQ decomposition of each root S."""
    upper = np.linalg.qr(roots[..., ::-1, :].mT.astype(np.float64), mode="r")
    return upper.mT[..., ::-1, ::-1].astype(roots.dtype)


def _repack_slots(table_path: str, slots: Leaf, leaves: list[Leaf]) -> Leaf:
    """Each slot packs a hash key and a row, whose types are those of the table's current ones."""
    pattern = re.compile(rf"{re.escape(table_path)}\.(hash_key|row)\b")
    stacked_rank = len(slots.shape) - 2  # The tables of several learners may be stacked.
    packed = [
        leaf._replace(shape=leaf.shape[stacked_rank:])
        for leaf in leaves
        if pattern.match(leaf.path)
    ]
    *batch_shape, width = slots.values.shape
    row_count = math.prod(batch_shape)
    types = parse_layout([leaf.format_entry() for leaf in packed])
    arrays = unpack_leaves(slots.values.reshape(row_count, width), types)
    migrated = split_roots([leaf._replace(values=arrays[leaf.path]) for leaf in packed])
    words = pack_leaves([leaf.values for leaf in migrated], (row_count,))
    width = words.shape[1]
    return slots._replace(
        shape=[*slots.shape[:-1], width], values=words.reshape(*batch_shape, width)
    )
