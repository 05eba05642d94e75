"""The files of a checkpoint directory.

It holds the manifest `experiment.npz`, which describes the experiment; `done-*.npz`, with the
records of finished lanes; and a `partial-*.npz` for each batch in progress. All writes are atomic.
"""

import contextlib
import dataclasses
import functools
import hashlib
import pathlib
import shutil
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ubjax.engine.batches import Batch
from ubjax.engine.cluster import wait_until_visible
from ubjax.storage import archive
from ubjax.storage.configuration import find_difference
from ubjax.storage.library import hash_library

FORMAT_VERSION = 5
MANIFEST_NAME = "experiment.npz"
# The header keys of the fields of `BatchOrigin`.
_ORIGIN_KEYS = "revision", "request", "planned"

type Records = dict[str, np.ndarray]


class CheckpointError(ValueError):
    """The checkpoint directory is in use, or belongs to another experiment."""


class BatchOrigin(NamedTuple):
    """The group that produced a batch.

    Attributes:
        revision: its `RunGroup.revision`.
        seeds_digest: `hash_seeds` of all the seeds of its process.
        batch_size: its planned batch size.
    """

    revision: int
    seeds_digest: str
    batch_size: int


class FinishedBatch(NamedTuple):
    origin: BatchOrigin
    run_indices: np.ndarray
    seeds: np.ndarray
    records: Records


class PartialBatch(NamedTuple):
    origin: BatchOrigin
    batch: Batch
    backend: str
    layout: list[str]  # `archive.describe_layout` of one seed's state


@contextlib.contextmanager
def lock_directory(directory: pathlib.Path) -> Iterator[None]:
    """Create and lock `directory`, and delete the temporary files that a killed process left."""
    import filelock

    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise CheckpointError(
            f"another run is writing to {directory}: wait for it, or use another directory"
        ) from None
    with lock:
        for temporary in directory.glob(f"{archive.TEMPORARY_PREFIX}*"):
            shutil.rmtree(temporary)
        yield


def hash_seeds(seeds: np.ndarray) -> str:
    return hashlib.sha256(seeds.tobytes()).hexdigest()


def read_finished_revisions(directory: pathlib.Path, seeds: np.ndarray) -> list[int] | None:
    """Return the revisions with which the runs finished all of `seeds`; None if they have not."""
    if not (directory / MANIFEST_NAME).exists():
        return None
    header, arrays = _read_file(directory / MANIFEST_NAME)
    return header["revisions"] if np.isin(seeds, arrays["seeds"]).all() else None


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """Reads and writes the files of one directory.

    Attributes:
        revisions: for each run, the revision to read. Batches of other revisions are ignored.
        writer_id: unique to this object, and stored in the manifest that it writes.
    """

    directory: pathlib.Path
    revisions: list[int]
    writer_id: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def _manifest_path(self) -> pathlib.Path:
        return self.directory / MANIFEST_NAME

    def check_experiment(self, experiment: dict[str, Any], seeds: np.ndarray) -> list[int]:
        """Raise CheckpointError if the directory belongs to another experiment.

        Return the indices of the runs whose code digest differs, if an upgrade could explain that.
        """
        if not self._manifest_path.exists():
            if any(self.directory.glob("*.npz")):
                raise CheckpointError(
                    f"{self.directory} holds .npz files, but is not a checkpoint: "
                    "use another directory"
                )
            return []
        header, arrays = _read_file(self._manifest_path)
        stored = header["experiment"]
        no_code = {"code": None}
        if change := find_difference(stored | no_code, experiment | no_code, "experiment"):
            raise self.make_mismatch_error(change)
        if missing_seeds := np.setdiff1d(arrays["seeds"], seeds).tolist():
            raise CheckpointError(
                f"{self.directory} holds seed {missing_seeds[0]}, which this run lacks: seeds can "
                "be added to a finished run, but not removed"
            )
        digests = enumerate(zip(stored["code"], experiment["code"], strict=True))
        changed_indices = [index for index, (old, new) in digests if old != new]
        if changed_indices and header["library"] == hash_library():
            raise self.make_mismatch_error()
        return changed_indices

    def make_mismatch_error(
        self, change: str = "your own code, or a value that it reads, has changed"
    ) -> CheckpointError:
        return CheckpointError(
            f"{self.directory} belongs to another experiment: {change}. Use another directory"
        )

    def write_manifest(
        self, experiment: dict[str, Any], finished_seeds: np.ndarray | None = None
    ) -> None:
        """Write the manifest. By default it keeps its stored finished seeds and their revisions."""
        revisions = self.revisions
        if finished_seeds is None and self._manifest_path.exists():
            stored_header, arrays = _read_file(self._manifest_path)
            finished_seeds = arrays["seeds"]
            revisions = stored_header["revisions"]
        elif finished_seeds is None:
            finished_seeds = np.zeros(0, np.uint32)
        header = {
            "experiment": experiment,
            "library": hash_library(),
            "revisions": revisions,
            "writer_id": self.writer_id,
        }
        _write_file(self._manifest_path, header, {"seeds": finished_seeds})

    def wait_for_manifest(self, writer_id: str) -> None:
        """Wait for the manifest that another process has just written, and not an older one."""

        def is_current() -> bool:
            header, _ = _read_file(self._manifest_path, header_only=True)
            return header.get("writer_id") == writer_id

        if not wait_until_visible(self.directory, is_current):
            raise CheckpointError(
                f"{self.directory} must be one directory that all the processes share, but this "
                f"process cannot see the {MANIFEST_NAME} that process 0 wrote"
            )

    def mark_complete(self, experiment: dict[str, Any], seeds: np.ndarray) -> None:
        """Record that every process has written all its seeds, and delete the partial batches."""
        self.write_manifest(experiment, seeds)
        for path in self.directory.glob("partial-*.npz"):
            path.unlink()

    def read_finished(self, *, reads_records: bool = True) -> Iterator[FinishedBatch]:
        """Read one file at a time. Unless `reads_records`, each batch's records are empty."""
        for path in sorted(self.directory.glob("done-*.npz")):
            header, arrays = _read_file(path, suffix="" if reads_records else ".seeds")
            for index, entry in enumerate(header["pieces"]):
                origin = _decode_origin(entry)
                seeds = arrays[f"{index}.seeds"]
                run_indices = _decode_run_indices(entry, seeds)
                if origin.revision == self.revisions[run_indices[0]]:
                    names = enumerate(entry["names"] if reads_records else ())
                    records = {name: arrays[f"{index}.{number}"] for number, name in names}
                    yield FinishedBatch(origin, run_indices, seeds, records)

    def write_finished(self, batches: Sequence[FinishedBatch]) -> None:
        """Write `batches` to one new file, and delete their partial files."""
        entries = []
        arrays: Records = {}
        for index, (origin, run_indices, seeds, records) in enumerate(batches):
            entries.append(_encode_origin(origin, run_indices) | {"names": list(records)})
            arrays |= {f"{index}.{number}": rows for number, rows in enumerate(records.values())}
            arrays[f"{index}.seeds"] = seeds
        _write_file(self.directory / f"done-{uuid.uuid4().hex}.npz", {"pieces": entries}, arrays)
        for batch in batches:
            self.get_partial_path(batch.origin, batch).unlink(missing_ok=True)

    def read_partial(self) -> Iterator[PartialBatch]:
        """Read the headers only. A batch's `load_state` reads its arrays."""
        for path in sorted(self.directory.glob("partial-*.npz")):
            header, _ = _read_file(path, header_only=True)
            origin = _decode_origin(header)
            seeds = np.array(header["seeds"], np.uint32)
            run_indices = _decode_run_indices(header, seeds)
            if origin.revision == self.revisions[run_indices[0]]:
                batch = Batch(
                    run_indices=run_indices,
                    seeds=seeds,
                    table_capacity=header["table_capacity"],
                    completed_rounds=header["done"],
                    load_state=functools.partial(_read_state, path),
                )
                yield PartialBatch(origin, batch, header["backend"], header["layout"])

    def write_partial(self, partial: PartialBatch, state: list[np.ndarray]) -> None:
        origin, batch, backend, layout = partial
        header = _encode_origin(origin, batch.run_indices) | {
            "seeds": batch.seeds.tolist(),
            "done": batch.completed_rounds,
            "table_capacity": batch.table_capacity,
            "backend": backend,
            "layout": layout,
        }
        path = self.get_partial_path(origin, batch)
        _write_file(path, header, archive.number_arrays(state, "state"))

    def get_partial_path(self, origin: BatchOrigin, batch: Batch | FinishedBatch) -> pathlib.Path:
        """The name depends on all the lanes, so a subset of a batch never overwrites the whole."""
        lanes = batch.seeds.tobytes() + batch.run_indices.tobytes()
        digest = hashlib.sha256(origin.seeds_digest.encode() + lanes).hexdigest()
        return self.directory / f"partial-{batch.run_indices[0]}-{batch.seeds[0]}-{digest[:16]}.npz"


def _encode_origin(origin: BatchOrigin, run_indices: np.ndarray) -> dict[str, Any]:
    """The key "runs" has the run of each lane, or one run for them all."""
    runs = run_indices[:1] if np.all(run_indices == run_indices[0]) else run_indices
    return dict(zip(_ORIGIN_KEYS, origin, strict=True)) | {"runs": runs.tolist()}


def _decode_run_indices(header: dict[str, Any], seeds: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.array(header["runs"], np.uint32), seeds.shape)


def _decode_origin(header: dict[str, Any]) -> BatchOrigin:
    return BatchOrigin._make(header[key] for key in _ORIGIN_KEYS)


def _write_file(path: pathlib.Path, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    try:
        archive.write(path, "checkpoint", FORMAT_VERSION, header, arrays)
    except OSError as error:
        error.add_note(f"Cannot save to {path.parent}. The same call resumes from the last save.")
        raise


def _read_file(path: pathlib.Path, **options: Any) -> tuple[dict[str, Any], Records]:
    return archive.read(path, "checkpoint", FORMAT_VERSION, **options)


def _read_state(path: pathlib.Path) -> list[np.ndarray]:
    _, arrays = _read_file(path)
    return archive.list_arrays(arrays, "state")
