"""The arguments of a simulation, checked."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ubjax import memory
from ubjax.compiler.backends import BACKENDS
from ubjax.core import validation
from ubjax.core.interfaces import Bindable, Learner
from ubjax.core.sweep import substitute_values

MAX_HORIZON = 2_000_000_000  # Rounds are counted in int32.
MAX_SEEDS = 10**8
_MAX_RECORDED_ROUNDS = 10**8
_DEFAULT_LINEAR_ROUNDS = 200
_DEFAULT_GEOMETRIC_ROUNDS = 60
_UNREACHABLE_ROUND = 2**31 - 1
# The recorded rounds are padded to at least this length, so that runs share a compilation. Above
# _MAX_PADDED_SEEDS, the padding's memory costs more than another compilation.
_MIN_PADDED_LENGTH = 512
_MAX_PADDED_SEEDS = 2**14

Learners = Learner | Sequence[Learner] | Mapping[str, Learner]


@dataclasses.dataclass(frozen=True)
class Settings:
    """The arguments of `simulate` with these names, in a normal form.

    Attributes:
        seeds: uint32 indices.
        rounds: the recorded rounds, increasing and ending at `horizon`.
        record: distinct names, starting with "regret" and "reward".
    """

    horizon: int
    seeds: np.ndarray
    seed: int
    rounds: np.ndarray
    record: tuple[str, ...]
    batch_size: int | None
    backend: str

    @classmethod
    def from_arguments(
        cls,
        horizon: Any,
        seeds: Any,
        seed: Any,
        rounds: Any,
        record: Any,
        batch_size: Any,
        backend: Any = "auto",
        *,
        setting_count: int = 1,
    ) -> Settings:
        """Validate the arguments. `setting_count` is the number of points in the grid."""
        horizon = validation.integer(1, MAX_HORIZON)("horizon", horizon)
        names = [record] if isinstance(record, str) else record
        seed_indices = _parse_seeds(seeds)
        round_count, list_rounds = _parse_rounds(rounds, horizon)
        # Every result has `regret` and `reward`.
        record_bytes = 2 * jax.dtypes.canonicalize_dtype(float).itemsize
        require_result_memory(setting_count * len(seed_indices), round_count * record_bytes)
        return cls(
            horizon,
            seed_indices,
            validation.integer(0, math.inf)("seed", seed),
            list_rounds(),
            tuple(dict.fromkeys(["regret", "reward", *names])),
            validation.optional(validation.integer(1))("batch_size", batch_size),
            validation.one_of(*BACKENDS)("backend", backend),
        )

    def with_seeds(self, seeds: np.ndarray) -> Settings:
        return dataclasses.replace(self, seeds=seeds)

    def count_records_before(self, round: int) -> int:
        return int(np.searchsorted(self.rounds, np.int32(round)))

    @functools.cached_property
    def loop_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The root key, and the recorded rounds, padded to a length that runs share."""
        min_length = _MIN_PADDED_LENGTH if len(self.seeds) <= _MAX_PADDED_SEEDS else 1
        length = max(min_length, 1 << len(self.rounds).bit_length())
        padded = np.full(length, _UNREACHABLE_ROUND, np.int32)
        padded[: len(self.rounds)] = self.rounds
        return derive_root_key(self.seed), padded


def require_result_memory(series_count: int, series_bytes: int) -> None:
    """A series is the records of one seed of one setting. Each also has its count of evictions."""
    byte_count = series_count * (series_bytes + np.dtype(np.int64).itemsize)
    memory.require_free_bytes(
        "the result", byte_count, "use fewer seeds or settings, or record fewer rounds"
    )


def derive_root_key(seed: int) -> np.ndarray:
    """Hash an integer of any size into the two uint32 words of a Threefry key."""
    return np.random.SeedSequence(seed).generate_state(2)


def name_learners(learners: Learners) -> dict[str, Learner]:
    """Return the learners by name. In a list, each takes the name of its class."""
    if isinstance(learners, Mapping):
        pairs = [(str(name), learner) for name, learner in learners.items()]
    else:
        listed = learners if isinstance(learners, Sequence) else [learners]
        pairs = [
            (_format_default_name(substitute_values(learner, {})), learner) for learner in listed
        ]
    named: dict[str, Learner] = {}
    for name, learner in pairs:
        validation.instance(Learner)("a learner", substitute_values(learner, {}))
        if name in named:
            raise ValueError(f"two learners are named {name!r}: pass a dict with a name for each")
        named[name] = learner
    if not named:
        raise ValueError("there are no learners to simulate: `learners` needs at least one")
    return named


def _format_default_name(learner: Any) -> str:
    inner = getattr(learner, "learner", getattr(learner, "model", None))
    suffix = f"({_format_default_name(inner)})" if isinstance(inner, Bindable) else ""
    return type(learner).__name__ + suffix


def _parse_seeds(seeds: Any) -> np.ndarray:
    if np.ndim(seeds) == 0:
        return np.arange(validation.integer(1, MAX_SEEDS)("seeds", seeds), dtype=np.uint32)
    indices = validation.integers("seeds", seeds, 0, 2**32 - 1)
    values, counts = np.unique(indices, return_counts=True)
    if len(values) < len(indices):
        raise ValueError(f"seeds must be distinct, but {values[counts.argmax()]} is repeated")
    return indices.astype(np.uint32)


def _parse_rounds(rounds: Any, horizon: int) -> tuple[int, Callable[[], np.ndarray]]:
    """Return the number of recorded rounds, and a function to list them, which may be slow."""
    if isinstance(rounds, str):
        validation.one_of("all")("rounds", rounds)
        validation.integer(1, _MAX_RECORDED_ROUNDS)('with rounds="all", the horizon', horizon)
        return horizon, lambda: np.arange(1, horizon + 1, dtype=np.int32)
    if rounds is None:  # Even steps for a linear axis, and even ratios for a logarithmic one.
        linear = np.linspace(0, horizon, _DEFAULT_LINEAR_ROUNDS + 1)[1:]
        given = np.append(linear, np.geomspace(1, horizon, _DEFAULT_GEOMETRIC_ROUNDS))
    elif np.ndim(rounds) == 0:
        count = min(validation.integer(1, _MAX_RECORDED_ROUNDS)("rounds", rounds), horizon)
        return count, lambda: np.linspace(0, horizon, count + 1)[1:].round().astype(np.int32)
    else:
        given = validation.integers("rounds", rounds, 1, horizon)
    ordered = np.sort(np.append(np.maximum(np.round(given), 1), horizon).astype(np.int32))
    listed = ordered[np.diff(ordered, prepend=0) > 0]  # `np.unique` is many times slower.
    return len(listed), lambda: listed
