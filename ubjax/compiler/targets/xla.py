"""The XLA target: `jit` of `vmap`. It supports every primitive and device."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ubjax.compiler.program import Program, evaluate_jaxpr
from ubjax.compiler.targets.kernel import Arrays, Kernel

_MAX_UPLOADED_ZEROS = 2**20


class DeviceKernel(Kernel):
    """A kernel whose arrays are JAX's, with an equal share of the seeds on each device."""

    def __init__(self, devices: Sequence[jax.Device]) -> None:
        self._mesh = Mesh(np.array(devices), ("seeds",))
        self._replicated = NamedSharding(self._mesh, PartitionSpec())
        self._sharded = NamedSharding(self._mesh, PartitionSpec("seeds"))

    def place_shared(self, arrays: Sequence[Any]) -> Arrays:
        return jax.device_put(list(arrays), self._replicated)

    def place_state(self, arrays: Sequence[np.ndarray]) -> Arrays:
        return jax.device_put(list(arrays), self._sharded, may_alias=False)

    def allocate_state(self, types: Sequence[Any], seed_count: int) -> Arrays:
        def allocate(shape: tuple[int, ...], dtype: Any) -> jax.Array:
            # `jnp.zeros` compiles a program for each shape, which takes longer than a small copy.
            if math.prod(shape) > _MAX_UPLOADED_ZEROS:
                return jnp.zeros(shape, dtype, device=self._sharded)
            return self.place_state([np.zeros(shape, dtype)])[0]

        return [allocate((seed_count, *leaf.shape), leaf.dtype) for leaf in types]


class XlaKernel(DeviceKernel):
    backend = "xla"

    def __init__(self, program: Program, devices: Sequence[jax.Device], batch_size: int) -> None:
        super().__init__(devices)
        self.seed_multiple = batch_size * len(devices)

        run_batch = jax.vmap(functools.partial(evaluate_jaxpr, program.jaxpr), (None, 0))
        if len(devices) > 1:
            specs = self._replicated.spec, self._sharded.spec
            run_batch = jax.shard_map(
                run_batch, mesh=self._mesh, in_specs=specs, out_specs=specs[1], check_vma=False
            )
        state_types = [
            jax.ShapeDtypeStruct((self.seed_multiple, *leaf.shape), leaf.dtype)
            for leaf in program.state_types
        ]
        jitted = jax.jit(
            run_batch,
            in_shardings=(self._replicated, self._sharded),
            out_shardings=self._sharded,
            donate_argnums=1,
        )
        self._executable = jitted.lower(program.shared_types, state_types).compile()

    def __call__(self, shared: Arrays, state: Arrays) -> Arrays:
        return self._executable(shared, state)

    def fetch(self, array: Any) -> np.ndarray:
        return np.array(array)  # A view would keep the next call from reusing the buffer.


class EagerKernel(Kernel):
    """Calls the Python function for one seed after another, under `jax.disable_jit`."""

    backend = "eager"

    def __init__(self, program: Program) -> None:
        self._program = program

    def __call__(self, shared: Arrays, state: Arrays) -> Arrays:
        shared = list(map(jnp.asarray, shared))
        for seed in range(len(state[0])):
            results = self._program.call_flat(shared, [jnp.array(array[seed]) for array in state])
            for array, result in zip(state, results, strict=True):
                array[seed] = result
        return state
