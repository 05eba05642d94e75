"""Saved agents and checkpoints hold a learner's arrays, so a change to them needs a migration."""

import hashlib
import json
import re

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.cases import ENVIRONMENT_OVERRIDES, LEARNERS, RECURRING_USERS
from tests.paths import STORED
from ubjax.storage import archive
from ubjax.storage.layouts import parse_layout_entry
from ubjax.storage.migrations import migrate
from ubjax.storage.renamed_fields import RENAMED_FIELDS, rename_fields

FORMAT_1_DIGESTS = json.loads((STORED / "layouts-1.json").read_text())
INVERSE_RENAMES = {
    tuple(renames.get(field, field) for field in fields): {new: old for old, new in renames.items()}
    for fields, renames in RENAMED_FIELDS.items()
}


def merge_panels(layout):
    """The layout with a dense matrix in place of each tuple of panels."""
    entries = {}
    for path, dtype, shape in map(parse_layout_entry, layout):
        dense_path, count = re.subn(r"\.roots\[\d+\]", ".roots", path)
        is_panel = count and not path.endswith("term_count")
        entries[dense_path] = (
            f"{dense_path}: {dtype}{[*shape[:-1], shape[-2]] if is_panel else shape}"
        )
    return list(entries.values())


# The mixture has more arrays than in format 1. test_mixture_migration.py covers it.
@pytest.mark.parametrize("name", sorted(FORMAT_1_DIGESTS.keys() - {"UniversalMixture"}))
def test_the_migrated_layout_of_format_1_is_the_current_one(name):
    env = ENVIRONMENT_OVERRIDES.get(name, RECURRING_USERS)
    learner = LEARNERS[name].bind(env.problem_for(100))
    key = jax.random.key(0)

    def act_once():
        _, observation = env.observe(env.init(key), np.int32(1), ub.draw(env.context_noise, key))
        return learner.act(learner.init(key), observation, ub.draw(learner.noise, key))

    layout = archive.describe_layout(jax.eval_shape(act_once))
    old_layout = rename_fields(merge_panels(layout), INVERSE_RENAMES)
    assert hashlib.sha256("\n".join(old_layout).encode()).hexdigest()[:16] == FORMAT_1_DIGESTS[name]
    header = {"kind": "checkpoint", "format_version": 4, "layout": rename_fields(old_layout)}
    assert migrate(header, {}, 5)[0]["layout"] == layout


@pytest.mark.parametrize("fields", INVERSE_RENAMES)
def test_a_rename_keeps_the_packing_order(fields):
    assert list(fields) == sorted(fields)


def test_a_field_of_another_class_keeps_its_name():
    layout = [".since: int32[]", ".tally: float32[3]"]
    assert rename_fields(layout) == layout
