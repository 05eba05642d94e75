"""The processes of `jax.distributed`. Each runs its own seeds, and all get the result."""

import contextlib
import dataclasses
import enum
import hashlib
import threading
from collections.abc import Iterator

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ubjax.engine.signals import DeferredSignals

_SECONDS_BETWEEN_POLLS = 1.0


class PeerError(RuntimeError):
    """Another process of the run failed, or was killed.

    Attributes:
        lost: whether it stopped responding, rather than reporting an error.
    """

    def __init__(self, *, lost: bool) -> None:
        super().__init__(f"another process of this run {'was lost' if lost else 'failed'}")
        self.lost = lost


class _Status(enum.IntEnum):
    WORKING, DONE, FAILED = range(3)


@dataclasses.dataclass(frozen=True)
class ProcessGroup:
    """`count` processes, of which this is number `index`. By default, this process alone."""

    index: int = 0
    count: int = 1

    @classmethod
    def get_current(cls) -> ProcessGroup:
        return cls(jax.process_index(), jax.process_count())

    def select_seeds(self, seeds: np.ndarray) -> np.ndarray:
        """Return this process's seeds. All get equally many, so the first few may run twice."""
        size = -(-len(seeds) // self.count)
        return seeds.take(np.arange(self.index * size, (self.index + 1) * size), mode="wrap")

    def gather(self, array: np.ndarray, axis: int) -> np.ndarray:
        """Return every process's array, concatenated along `axis`."""
        if self.count == 1:
            return array
        # One device for each process: `process_allgather` needs equal device counts.
        devices = [jax.local_devices(index)[0] for index in range(self.count)]
        mesh = Mesh(np.array(devices), ("processes",))
        row = np.frombuffer(array.tobytes(), np.uint8)[None]  # JAX would narrow 64-bit numbers.
        rows = jax.make_array_from_single_device_arrays(
            (self.count, row.size),
            NamedSharding(mesh, PartitionSpec("processes")),
            [jax.device_put(row, devices[self.index])],
        )
        replicate = jax.jit(_identity, out_shardings=NamedSharding(mesh, PartitionSpec()))
        with jax.disable_jit(False):
            replicated = replicate(rows)
        parts = np.asarray(replicated.addressable_data(0)).view(array.dtype)
        return np.concatenate(parts.reshape(-1, *array.shape), axis)

    def is_same_everywhere(self, text: str) -> bool:
        digest = np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8)[None]
        return bool(np.all(self.gather(digest, 0) == digest))

    @contextlib.contextmanager
    def synchronize_processes(
        self, signals: DeferredSignals | None = None
    ) -> Iterator[threading.Event]:
        """A barrier at the end of the context. It raises PeerError if a process cannot reach it.

        The event is set when another process has failed. The processes poll each other throughout,
        as one long wait would time out, and would not notice a failure until then. A fatal signal
        in one process's `signals` is copied to all, so that each saves before any ends.
        """
        has_failed = threading.Event()
        if self.count == 1:
            yield has_failed
            return

        has_ended = threading.Event()
        deferred = signals or DeferredSignals()
        status = _Status.WORKING
        statuses = np.array([status])
        shared_signal = 0
        poll_error = None

        def poll_processes() -> None:
            nonlocal statuses, shared_signal, poll_error
            try:
                while _Status.WORKING in statuses and _Status.FAILED not in statuses:
                    has_ended.wait(_SECONDS_BETWEEN_POLLS)
                    message = np.array([[status], [deferred.fatal_signal]], np.uint8)
                    statuses, signal_numbers = self.gather(message, 1)
                    if shared_signal := int(signal_numbers.max()):
                        deferred.fatal_signal = shared_signal
            except Exception as error:  # The type depends on the collectives' implementation.
                poll_error = error
            if np.any(statuses != _Status.DONE):
                has_failed.set()

        poller = threading.Thread(target=poll_processes, daemon=True)
        poller.start()
        outcome = _Status.FAILED
        try:
            yield has_failed
            outcome = _Status.DONE
        finally:
            status = outcome
            has_ended.set()
            poller.join()
        if has_failed.is_set():
            raise PeerError(lost=_Status.FAILED not in statuses) from poll_error
        if shared_signal:
            jax.distributed.shutdown()  # Otherwise JAX aborts whichever outlive the coordinator.


def _identity(array: jax.Array) -> jax.Array:
    return array
