"""Conversion of a file in one of Vowpal Wabbit's formats to the arguments of `Log`."""

import dataclasses
import numbers
import pathlib
from typing import Any

import numpy as np

from ubjax.core import validation
from ubjax.data import action_features, arrays
from ubjax.data.action_names import MAX_ACTIONS, find_action_indices, validate_names
from ubjax.data.columns import Columns, convert_to_list, validate_encoder
from ubjax.data.decoding import Path, read_text
from ubjax.data.feature_encoder import FeatureEncoder
from ubjax.data.files import Table
from ubjax.data.log_columns import read_contexts
from ubjax.data.vowpal.adf import parse_adf
from ubjax.data.vowpal.cb import parse_cb
from ubjax.data.vowpal.detection import detect_format
from ubjax.data.vowpal.dsjson import parse_dsjson
from ubjax.data.vowpal.examples import Examples
from ubjax.data.vowpal.features import SparseTable

_ROW_KEY = "|row"  # No feature's name contains a bar.
_TAG = "_tag"
_UNSAMPLED_TREATMENT = "lines left out at random, to equalise pdrop (subsample=False keeps them)"

type _Treatments = tuple[tuple[Any, str], ...]


def parse_file(path: Path, encoding: str | None, is_eval: bool | None, subsample: bool) -> Examples:
    """Parses the file in the format that its content indicates."""
    text = read_text(path, encoding)
    try:
        if (file_format := detect_format(text)) == "cb":
            examples = parse_cb(text, is_eval)
        elif is_eval:
            raise ValueError(f"eval applies only to the --cb format, and this is {file_format}")
        else:
            examples = parse_dsjson(text, subsample) if file_format == "dsjson" else parse_adf(text)
    except ValueError as error:
        raise ValueError(f"{pathlib.Path(path).name}, {error}") from None
    if not examples.outcomes:
        raise ValueError(f"{path} is empty")
    return examples


def convert_examples(
    examples: Examples,
    names: Any,
    action: str | None,
    action_encoder: FeatureEncoder | None,
    options: dict[str, Any],
) -> dict[str, Any]:
    """Returns the keyword arguments of `Log`, given the options of `Log.from_vowpal`."""
    actions, rewards, propensities = map(np.array, zip(*examples.outcomes, strict=True))
    if action is None and (names is None or isinstance(names, numbers.Number)):
        action_count = validation.integer(1, MAX_ACTIONS)(
            "names, the number of actions,", names or examples.action_count
        )
        names = range(examples.first_action, examples.first_action + action_count)
    arguments: dict[str, Any] = {"names": names, "policy": examples.policy}
    arguments |= {"actions": actions, "rewards": rewards, "propensities": propensities}
    id_names = convert_to_list(options.get("id"))
    columns, omitted = _open_table(examples.shared, "encoder", options.get("encoder"), id_names)
    if examples.candidate_counts:
        candidates, treatments, options = _read_candidates(
            examples, arguments, action, action_encoder, options, columns
        )
        arguments |= candidates
        omitted += treatments
    elif action is not None or action_encoder is not None:
        option = "action_encoder" if action is None else "action"
        raise ValueError(f"the file is in Vowpal Wabbit's --cb format, so {option} does not apply")
    elif examples.available:
        arguments["mask"] = mask = np.ones((len(actions), len(names)), bool)
        for row, available in examples.available.items():
            mask[row] = [name in available for name in names]
    if options.get("encoder") is not None:  # Its table has no other columns to drop or keep.
        for option in ("drop", "keep", "text"):
            listed = convert_to_list(options.get(option))
            options[option] = [name for name in listed if name in columns.names]
    contexts = read_contexts(columns, [(_ROW_KEY, "row")], arguments, options)
    omitted += tuple((line, "lines left out, as _skipLearn") for line in examples.skipped_lines)
    omitted += tuple((line, _UNSAMPLED_TREATMENT) for line in examples.unsampled_lines)
    reading = contexts["reading"]
    contexts["reading"] = dataclasses.replace(reading, columns=reading.columns[1:] + omitted)
    contexts["encoder"] = _make_sparse(contexts["encoder"])
    return arguments | contexts


def _open_table(
    table: SparseTable, option: str, encoder: FeatureEncoder | None, extra_names: list[Any]
) -> tuple[Columns, _Treatments]:
    """With an encoder, the columns are its own and `extra_names`."""
    import pandas as pd

    field_names = None
    if encoder := validate_encoder(option, encoder):
        if not encoder.is_sparse:
            raise ValueError(
                f"{option} was fitted to a table, whose fields are not Vowpal Wabbit's features: "
                "pass that of a log from from_vowpal"
            )
        field_names = dict.fromkeys([*encoder.field_names, *encoder.id_columns, *extra_names])
    columns, omitted = table.build_columns(field_names)
    index = pd.Index(table.line_numbers, name="line")
    # The constant column retains the rows that have no features.
    frame = pd.DataFrame({_ROW_KEY: 0} | columns, index)
    return Columns(Table.from_frame(frame, may_have_totals=False), missing=()), omitted


def _make_sparse(encoder: FeatureEncoder) -> FeatureEncoder:
    return dataclasses.replace(encoder, ignored=(), is_sparse=True)


def _read_candidates(
    examples: Examples,
    arguments: dict[str, Any],
    action: str | None,
    action_encoder: FeatureEncoder | None,
    options: dict[str, Any],
    contexts: Columns,
) -> tuple[dict[str, Any], _Treatments, dict[str, Any]]:
    """Returns the arguments that the action lines give, their treatments, and the other options."""
    counts = np.array(examples.candidate_counts)
    starts = np.cumsum(counts) - counts
    rows = np.repeat(np.arange(len(counts)), counts)
    if action is None:
        labels = np.arange(len(rows)) - starts[rows] + examples.first_action
    else:
        labels = _read_action_labels(examples, action)
    names = arguments["names"]
    names = arrays.factorize_column("action", labels)[1] if names is None else names
    names = validate_names(names)
    indices = find_action_indices("the file's list of actions", labels, names)
    mask = np.zeros((len(counts), len(names)), bool)
    mask[rows, indices] = True
    if (has_repeat := mask.sum(1) < counts).any():
        raise ValueError(
            f"line {examples.shared.line_numbers[np.argmax(has_repeat)]}: two actions of the "
            f"example have the same {action!r}: set action to a feature that identifies each"
        )
    table, omitted = _open_table(examples.candidates, "action_encoder", action_encoder, [])
    encoded, options = action_features.encode_action_table(
        table, _ROW_KEY, action_encoder, options, contexts.names
    )
    candidates = {
        "actions": labels[starts + arguments["actions"] - examples.first_action],
        "names": names,
        "mask": None if mask.all() else mask,
        "action_features": action_features.scatter_features(
            encoded.features, rows, indices, mask.shape
        ),
        "action_encoder": _make_sparse(encoded.encoder),
    }
    omitted = tuple((name, f"per action, {treatment}") for name, treatment in omitted)
    return candidates, action_features.describe_action_columns(encoded) + omitted, options


def _read_action_labels(examples: Examples, action: str) -> np.ndarray:
    """Returns each candidate's tag, or its value of the categorical feature `action`."""
    if action == _TAG:
        labels = np.array(examples.tags, object)
    else:
        field = f"{action.removesuffix('=')}="
        labels = examples.candidates.build_columns([field])[0][field]
    if (is_absent := np.equal(labels, np.array(None))).any():
        raise ValueError(
            f"line {examples.candidates.line_numbers[np.argmax(is_absent)]}: an action has no "
            f"{action!r}. Set action to {_TAG!r}, or to the namespace^name of a text feature"
        )
    return labels
