"""A labelled table as a bandit problem."""

import dataclasses
import os
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import derived, static
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box, Finite
from ubjax.data import arrays
from ubjax.data.columns import Columns, Names, check_label_count, convert_to_list
from ubjax.data.decoding import Path
from ubjax.data.feature_encoder import FeatureEncoder
from ubjax.data.features import Reading, encode_contexts
from ubjax.data.options import FILE_OPTIONS, FRAME_OPTIONS, check_options
from ubjax.envs import laws
from ubjax.numerics.noise import Bits
from ubjax.numerics.shuffle import SHUFFLE_KEY_COUNT, shuffle_index

if TYPE_CHECKING:
    import pandas as pd

_OPTIONS = ["label", "rewards", "order", "costs"]
# Not `skip`, `sheet` or `header`, which say where the table is in one file.
_COSTS_FILE_OPTIONS = ("encoding", "separator", "decimal", "thousands", "missing")


class Classification(laws.EnvironmentWithLaw):
    """A labelled table as a bandit problem: the reward is 1 for the row's label, and otherwise 0.

    Regret counts mistakes, so it includes those forced by equal rows with different labels.

    Attributes:
        features: [rows, d], dense or SciPy sparse, or None for no features. They are not scaled.
        labels: [rows] of any type. Action a predicts `classes[a]`, the labels in sorted order.
        order: "shuffle" is one pass in a random order per seed, "given" is one pass in the
            array's order, and "iid" draws rows with replacement, for any horizon.
        ids: [rows] of any type; rows with equal ids are one context. By default rows with equal
            features are.
        costs: a cost matrix, with a row per label and a column per action; the reward is the
            negated cost. In an array both follow the sorted labels; a pandas table names its own.
        rewards: instead of labels, each action's reward in each row, [rows, K].
        classes: the actions' names.
        reading: how each column was encoded, if the table came from `from_frame` or `from_file`.
        encoder: the `FeatureEncoder` of such a table, for other tables and for live records.

    Example:
        >>> env = ub.envs.Classification([[0.0], [0.5], [1.0]], ["dog", "cat", "dog"])
        >>> env.classes, env.num_rows
        (('cat', 'dog'), 3)
    """

    features: Any
    labels: Any = None
    order: str = static("shuffle", check=validation.one_of("shuffle", "given", "iid"))
    ids: Any = None
    costs: Any = dataclasses.field(default=None, kw_only=True)
    rewards: Any = dataclasses.field(default=None, kw_only=True)
    classes: tuple[Any, ...] = derived(static=True)
    reading: Reading | None = derived(static=True)
    encoder: FeatureEncoder | None = derived(static=True)
    known_problem: Problem = derived(static=True)
    # The features and the reward table minus the problem's offsets, or None if there is no offset.
    shifted_features: Any = derived()
    shifted_payoffs: Any = derived()

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.labels is None) == (self.rewards is None):
            raise TypeError("Classification needs either labels or rewards: pass exactly one")
        if self.rewards is None:
            self._encode_labels()
        else:
            self._validate_rewards()
        row_count = len(self.labels if self.rewards is None else self.rewards)
        features, ids = arrays.validate_contexts(
            "Classification", "features", self.features, self.ids, row_count
        )
        arrays.check_row_counts(
            "Classification",
            features=features,
            labels=self.labels,
            rewards=self.rewards,
            ids=self.ids,
        )
        num_ids = int(ids.max()) + 1
        reward_table = self.rewards if self.costs is None else -self.costs
        bounds = self.features.bounds if isinstance(self.features, arrays.EncodedFeatures) else None
        problem = Problem(
            Finite(len(self.classes)),
            Box.around(features if bounds is None else bounds),
            (0, 1) if reward_table is None else arrays.infer_reward_range(reward_table),
            num_ids=num_ids,
            contexts_repeat=self.order == "iid" or num_ids < len(ids),
        ).recentre()
        self.set_fields(features=features, ids=ids, known_problem=problem)
        if problem.features.offset:
            self.set_fields(shifted_features=problem.features.subtract_offset(features))
        if problem.reward_offset:
            self.set_fields(shifted_payoffs=reward_table - problem.reward_offset)

    def _encode_labels(self) -> None:
        import pandas as pd

        labels, classes = arrays.factorize_column("Classification: labels", self.labels)
        costs = self.costs
        if isinstance(costs, pd.DataFrame):
            if missing_labels := [label for label in classes if label not in costs.index]:
                raise ValueError(
                    f"Classification: costs has no row for the label {missing_labels[0]!r}, "
                    f"only for {', '.join(map(repr, costs.index.tolist()))}"
                )
            costs = costs.loc[list(classes)]
            classes = tuple(costs.columns.tolist())
        if costs is not None:
            costs = validation.array("labels", "actions")("Classification: costs", costs)
            if costs.shape != (expected_shape := (int(labels.max()) + 1, len(classes))):
                raise ValueError(
                    f"Classification: costs must have a row per label and a column per action, "
                    f"so the shape {list(expected_shape)}, got {list(costs.shape)}"
                )
        self.set_fields(labels=labels, classes=classes, costs=costs)

    def _validate_rewards(self) -> None:
        if self.costs is not None:
            raise TypeError("Classification: costs go with labels, not with rewards: remove costs")
        rewards = validation.array("rows", "actions")("Classification: rewards", self.rewards)
        names = getattr(self.rewards, "columns", range(rewards.shape[1]))
        self.set_fields(rewards=rewards, classes=tuple(names))

    @classmethod
    def from_frame(
        cls, frame: "pd.DataFrame", label: Hashable = None, *, rewards: Names = None, **options: Any
    ) -> Self:
        """Reads a pandas table, whose other columns become features in [0, 1].

        Args:
            frame: the table.
            label: the column of labels.
            rewards: instead of a label, one column of rewards per action.
            options: `drop`, `keep`, `id` and `text` name columns to leave out, never to leave out,
                that say which rows are one context, and that hold categories; `scale=False` leaves
                numbers as they are; `decimal`, `thousands` and `missing` say how text is written;
                `encoder` is that of another table or log, and then decides the features in place
                of `keep`, `text` and `scale`; `order` and `costs` are as in the class.

        Returns:
            The environment. Its `reading` reports how each column was encoded.
        """
        check_options("Classification.from_frame", options, _OPTIONS + FRAME_OPTIONS)
        columns, options = Columns.from_frame(frame, options)
        return cls._from_columns(columns, label, rewards, **options)

    @classmethod
    def from_file(
        cls, path: Path, label: Hashable = None, *, rewards: Names = None, **options: Any
    ) -> Self:
        """Reads a table from a file, as `from_frame` reads it from memory.

        Args:
            path: delimited text, Parquet, Excel, ARFF, LIBSVM or a sparse matrix.
            label: the column of labels.
            rewards: instead of a label, one column of rewards per action.
            options: those of `from_frame`, and five that are detected by default: `header`,
                whether the first row holds names; `skip`, the number of lines above it; `sheet`;
                `separator`; and `encoding`. `costs` may be a file, with the labels in its first
                column.

        Returns:
            The environment. Its `reading` reports how each column was encoded.
        """
        check_options("Classification.from_file", options, _OPTIONS + FILE_OPTIONS)
        if isinstance(options.get("costs"), str | os.PathLike):
            options["costs"] = _read_costs(options["costs"], label, options)
        columns, options = Columns.from_file(path, options, label)
        return cls._from_columns(columns, label, rewards, **options)

    @classmethod
    def from_openml(
        cls,
        name: str | int,
        label: str | None = None,
        *,
        version: int | None = None,
        **options: Any,
    ) -> Self:
        """Downloads a dense table from OpenML with scikit-learn, which caches it on disk.

        Args:
            name: the table's name, or its numeric id.
            label: the column of labels; by default the table's own target.
            version: the version of a named table; by default the oldest active one.
            options: those of `from_frame`.

        Returns:
            The environment. Its `reading` reports how each column was encoded.
        """
        from sklearn.datasets import fetch_openml

        check_options("Classification.from_openml", options, _OPTIONS + FRAME_OPTIONS)
        table = fetch_openml(
            **{"name" if isinstance(name, str) else "data_id": name},
            version="active" if version is None else version,
            as_frame=True,
        )
        if label is None and "rewards" not in options:
            if len(table.target_names) != 1:
                raise ValueError(
                    f"Classification.from_openml: {name!r} has the targets {table.target_names}, "
                    "not exactly one: pass label="
                )
            (label,) = table.target_names
        return cls.from_frame(table.frame, label, **options)

    @classmethod
    def _from_columns(
        cls,
        columns: Columns,
        label: Hashable,
        rewards: Names,
        *,
        order: str = "shuffle",
        costs: Any = None,
        **options: Any,
    ) -> Self:
        import pandas as pd

        names = convert_to_list(rewards)
        if (label is None) != bool(names):
            raise TypeError("give either label, a column, or rewards, a column for each action")
        if names:
            outcome = {
                "rewards": pd.DataFrame({name: columns.read_numbers(name) for name in names})
            }
        else:
            outcome = {"labels": columns.encode_labels(label, options.get("text"))}
            check_label_count(label, outcome["labels"])
        roles = [(name, "rewards") for name in names] or [(label, "label")]
        contexts = encode_contexts(columns, roles, **options)
        # An encoder's bounds are those of the table that it was fitted to.
        bounds = None if options.get("encoder") else contexts.encoder.bounds
        features = arrays.EncodedFeatures(contexts.features, contexts.ids, bounds)
        env = cls(features, order=order, costs=costs, **outcome)
        return env.set_fields(reading=contexts.reading, encoder=contexts.encoder)

    @property
    def num_rows(self) -> int:
        """The number of rows, which is the longest horizon unless `order` is "iid"."""
        return len(self.ids)

    @property
    def problem(self) -> Problem:
        return self.known_problem

    def problem_for(self, horizon: int) -> Problem:
        if self.order != "iid" and horizon > self.num_rows:
            raise ValueError(
                f"the horizon is {horizon:,}, but one pass has {self.num_rows:,} rows: "
                'shorten it, or use order="iid" to draw rows with replacement'
            )
        return super().problem_for(horizon)

    @property
    def reward_law(self) -> laws.Law:
        return laws.Exact(*self.problem.reward_range)

    @property
    def context_noise(self) -> Bits:
        return Bits()

    def init(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The state is the shuffle's keys, and the current row's label, or else its index."""
        return jax.random.bits(key, (SHUFFLE_KEY_COUNT,), jnp.uint32), jnp.int32(0)

    def observe(self, state: Any, round: jax.Array, noise: jax.Array) -> tuple[Any, Observation]:
        keys, _ = state
        row_count = self.num_rows
        if self.order == "iid":
            row = (noise % row_count).astype(jnp.int32)
        else:
            row = (
                shuffle_index(keys, round - 1, row_count) if self.order == "shuffle" else round - 1
            )
        table = self.features if self.shifted_features is None else self.shifted_features
        features = jnp.asarray(table)[row]
        context_id = jnp.asarray(self.ids)[row]
        label_or_row = row if self.labels is None else jnp.asarray(self.labels)[row]
        observation = Observation(round=round, features=features, context_id=context_id)
        return (keys, label_or_row), observation

    def mean_rewards(self, state: Any, observation: Observation) -> jax.Array:
        _, label_or_row = state
        if self.shifted_payoffs is not None:
            return jnp.asarray(self.shifted_payoffs)[label_or_row]
        if self.rewards is not None:
            return jnp.asarray(self.rewards)[label_or_row]
        if self.costs is not None:
            return -jnp.asarray(self.costs)[label_or_row]
        return jax.nn.one_hot(label_or_row, len(self.classes))


def _read_costs(path: Path, label: Hashable, options: dict[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    file_options = {name: options[name] for name in _COSTS_FILE_OPTIONS if name in options}
    table, _ = Columns.from_file(path, file_options)
    label_column, *actions = table.names
    text = [label_column] if label in convert_to_list(options.get("text")) else []
    labels = table.read_labels(label_column, text)
    return pd.DataFrame({name: table.read_numbers(name) for name in actions}, labels)
