"""Validation of an agent's arguments, and their encoding as the 32-bit words of its program."""

import hashlib
import math
import numbers
import re
import struct
import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from ubjax.contexts.fingerprint import FINGERPRINT_WIDTH
from ubjax.core import validation
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box, Finite
from ubjax.live.decisions import join_rows, split_rows

EXTREME_MAGNITUDE = 1e6  # Below this, a learner's float32 arithmetic is far from overflowing.
_ROWS_PER_BLOCK = 4096
_SCALAR_TYPES = float, int, np.bool_
_NO_FINGERPRINT = bytes(4 * FINGERPRINT_WIDTH)
# An exported context's id is its fingerprint, which identifies that context to any agent.
_FINGERPRINT_PREFIX = "ubjax:"
_FINGERPRINT_TEXT = re.compile(f"{_FINGERPRINT_PREFIX}([0-9a-f]{{{8 * FINGERPRINT_WIDTH}}})")
UNDECLARED_ACTION_FEATURES = (
    "action_features were given, but the agent's Problem declares none: "
    "set Problem.action_features to their Box"
)


class InputEncoder:
    """Each `encode_` method returns words in the order of the leaves of the matching template."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.float_dtype = jax.dtypes.canonicalize_dtype(float)
        self._reward_range = problem.original_reward_range
        self._feature_shape = (problem.features.dimension,)
        # The format of the commonest observation, which has only a round, features and an id.
        is_plain = not (problem.masked or problem.action_features or problem.features.offset)
        self._plain_format = is_plain and struct.Struct(
            f"=i{problem.features.dimension}{self.float_dtype.char}"
        )
        self.hashes_features = True  # False saves the time, for a learner that ignores ids.

    @property
    def observation_template(self) -> tuple[Any, ...]:
        """The round, the features, the context id, the mask and the actions' features."""
        problem = self.problem
        action_box = problem.action_features
        return (
            np.int32(0),
            np.zeros(problem.features.dimension, self.float_dtype),
            np.int32(0) if problem.num_ids else np.zeros(FINGERPRINT_WIDTH, np.uint32),
            np.zeros(problem.num_actions, bool) if problem.masked else None,
            action_box and np.zeros((problem.num_actions, action_box.dimension), self.float_dtype),
        )

    def encode_observation(
        self, round: int, features: Any, context_id: Any, mask: Any, action_features: Any
    ) -> tuple[bytes, bool]:
        """Returns the words, and whether the features' norm exceeds `EXTREME_MAGNITUDE`."""
        feature_array = np.asarray(() if features is None else features)
        is_valid = feature_array.shape == self._feature_shape and feature_array.dtype.kind == "f"
        if self._plain_format and is_valid and action_features is None:  # twice as fast
            values = feature_array.tolist()
            if math.hypot(*values) <= EXTREME_MAGNITUDE:
                words = self._plain_format.pack(round, *values)
                if context_id is None and not (self.hashes_features or self.problem.num_ids):
                    return words + _NO_FINGERPRINT, False
                return words + self.encode_context_id(feature_array, context_id), False
        problem = self.problem
        action_box = problem.action_features
        floats, is_extreme = self._encode_floats(
            "features", feature_array, self._feature_shape, problem.features.offset
        )
        words = _encode_word(round) + floats + self.encode_context_id(feature_array, context_id)
        if mask is not None:
            words += mask.astype(np.int32).tobytes()
        if action_box:
            shape = problem.num_actions, action_box.dimension
            floats, has_extreme_row = self._encode_floats(
                "action_features", np.asarray(action_features), shape, action_box.offset
            )
            words += floats
            is_extreme |= has_extreme_row
        elif action_features is not None:
            raise ValueError(UNDECLARED_ACTION_FEATURES)
        return words, is_extreme

    @property
    def outcome_template(self) -> tuple[Any, Any]:
        """The reward, and with full feedback the label."""
        label = self.problem.actions.sequence(0) if self.problem.full_feedback else None
        return self.float_dtype.type(0), label

    def encode_outcome(self, reward: Any, label: Any) -> bytes:
        low, high = self._reward_range
        if not isinstance(reward, _SCALAR_TYPES):
            reward = validation.real()("the reward", reward)
        if not (low <= reward <= high and abs(reward) <= validation.FLOAT32_MAX):
            raise ValueError(
                f"the reward must be finite and in [{low:g}, {high:g}], got {reward}: clip it, or "
                "create the agent with a wider reward_range"
            )
        self._check_label("label", label)
        shifted = struct.pack(self.float_dtype.char, reward - self.problem.reward_offset)
        return shifted + (b"" if label is None else self._encode_label(label))

    def encode_outcomes(self, rewards: Any, labels: Any, row_count: int) -> np.ndarray:
        """`encode_outcome` for each row, as a matrix of words."""
        values = convert_to_numbers("rewards", rewards).astype(float, copy=False)
        if values.shape != (row_count,):
            raise ValueError(
                f"rewards must have shape [{row_count}], one per round, got {list(values.shape)}"
            )
        low, high = np.clip(self._reward_range, -validation.FLOAT32_MAX, validation.FLOAT32_MAX)
        rule = "be finite and in the agent's reward_range, [{:g}, {:g}]".format(*self._reward_range)
        validation.require_within("rewards", values, low, high, rule)
        shifted = (values - self.problem.reward_offset).astype(self.float_dtype)
        words = shifted[:, None].view(np.uint32)
        self._check_label("labels", labels)
        if labels is None or not row_count:
            return words
        if len(labels) != row_count:
            raise ValueError(f"labels must have {row_count:,} entries, got {len(labels):,}")
        encoded = list(map(self._encode_label, labels))
        return np.hstack([words, join_rows(encoded, len(encoded[0]) // 4)])

    def _check_label(self, name: str, label: Any) -> None:
        if (label is not None) != self.problem.full_feedback:
            raise ValueError(
                f"{name} must be given if, and only if, the Problem has full_feedback: got "
                f"{name}={label!r:.60} with full_feedback={self.problem.full_feedback}"
            )

    def _encode_label(self, label: Any) -> bytes:
        actions = self.problem.actions
        if isinstance(actions, Box):
            return self._encode_floats("label", np.asarray(label), (actions.dimension,))[0]
        last = actions.size - 1 if isinstance(actions, Finite) else 2**31 - 1
        return _encode_word(validation.integer(0, last)("label", label))

    def _encode_floats(
        self, name: str, values: np.ndarray, shape: tuple[int, ...], offset: tuple[float, ...] = ()
    ) -> tuple[bytes, bool]:
        values = convert_to_numbers(name, values)
        if values.shape != shape:
            raise ValueError(f"{name} must have shape {list(shape)}, got {list(values.shape)}")
        if offset:
            values = values - np.array(offset)
        if is_extreme := not math.hypot(*values.ravel().tolist()) <= EXTREME_MAGNITUDE:
            limit = validation.FLOAT32_MAX
            validation.require_within(
                name, values.astype(float), -limit, limit, "be finite, with no NaN"
            )
        return values.astype(self.float_dtype).tobytes(), is_extreme

    def encode_context_id(self, features: np.ndarray, context_id: Any) -> bytes:
        """Hashes the values before any cast, which would merge nearby timestamps or large ids."""
        if self.problem.num_ids:
            name = "as the Problem has num_ids, context_id"
            return _encode_word(validation.integer(0, self.problem.num_ids - 1)(name, context_id))
        if self.problem.max_contexts == 1 or (context_id is None and not self.hashes_features):
            return _NO_FINGERPRINT
        if context_id is None:
            return _hash_features(features)
        if isinstance(context_id, str) and (match := _FINGERPRINT_TEXT.fullmatch(context_id)):
            return bytes.fromhex(match[1])
        return _hash_bytes(b"id" + repr(_canonicalise_id(context_id)).encode())

    def encode_context_ids(self, features: np.ndarray, context_ids: Any) -> np.ndarray:
        """`encode_context_id` for each row, as a matrix of words."""
        problem = self.problem
        if context_ids is None and not problem.num_ids:
            if problem.max_contexts == 1 or not self.hashes_features:
                return np.zeros((len(features), FINGERPRINT_WIDTH), np.uint32)
            if features.dtype.kind == "f":
                ids = map(_hash_bytes, _list_float_keys(features))
                return join_rows(ids, FINGERPRINT_WIDTH)
        context_ids = [None] * len(features) if context_ids is None else context_ids
        ids = map(self.encode_context_id, features, context_ids, strict=True)
        return join_rows(ids, 1 if problem.num_ids else FINGERPRINT_WIDTH)


def convert_to_numbers(name: str, values: Any) -> np.ndarray:
    array = np.asarray(values)
    try:
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from None


def validate_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    flags = np.asarray(mask)
    is_boolean = flags.dtype == bool or np.isin(flags, (0, 1)).all()
    if flags.shape != shape or not is_boolean:
        rows = f" in each of {shape[0]:,} rows" * (len(shape) > 1)
        raise ValueError(
            f"mask must be True or False for each of {shape[-1]:,} actions{rows}, got {mask}"
        )
    if not (has_action := flags.any(-1)).all():
        row = f" in the row at index {has_action.argmin()}" * (len(shape) > 1)
        raise ValueError(
            f"the mask leaves no action available{row}: set at least one entry to True"
        )
    return flags


def format_fingerprints(fingerprints: np.ndarray, features: np.ndarray) -> list[str] | None:
    """The ids of a log, from the rows of an agent's history. None if the features suffice."""
    if not fingerprints.any():
        return None
    return [
        _FINGERPRINT_PREFIX + (_hash_features(row) if words == _NO_FINGERPRINT else words).hex()
        for words, row in zip(split_rows(fingerprints), features, strict=True)
    ]


def _hash_features(features: np.ndarray) -> bytes:
    if features.dtype.kind != "f" and np.any(abs(features.astype(float)) >= 2**53):
        return _hash_bytes(b"exact" + repr(features.tolist()).encode())
    return _hash_bytes((features.astype(float) + 0.0).tobytes())  # The sum makes -0.0 into 0.0.


def _list_float_keys(features: np.ndarray) -> Iterator[bytes]:
    """The bytes that `_hash_features` hashes, for each row of floats."""
    for start in range(0, len(features), _ROWS_PER_BLOCK):
        rows = features[start : start + _ROWS_PER_BLOCK]
        block = np.ascontiguousarray(rows, float) + 0.0
        yield from split_rows(block.view(np.uint32)) if block.size else [b""] * len(block)


def _hash_bytes(key: bytes) -> bytes:
    return hashlib.blake2b(key, digest_size=4 * FINGERPRINT_WIDTH).digest()


def _encode_word(number: int) -> bytes:
    return number.to_bytes(4, sys.byteorder)


def _canonicalise_id(context_id: Any) -> Any:
    """Returns a value with the same `repr` for equal ids, such as 7, 7.0 and NumPy's 7."""
    value = context_id.tolist() if hasattr(context_id, "tolist") else context_id
    if isinstance(value, list | tuple):
        return tuple(map(_canonicalise_id, value))
    if isinstance(value, numbers.Real) and value == value:
        return int(value) if value % 1 == 0 else float(value)  # type: ignore[call-overload]
    if isinstance(value, str | bytes):
        return value
    raise TypeError(f"context_id must be a number, text or a tuple of those, got {context_id!r}")
