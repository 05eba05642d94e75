"""The JAX settings under which ubjax traces, compiles and runs, whatever the caller's are.

`jax_enable_x64`, the default device, `jax_disable_jit` and the debugging checks stay the caller's.
"""

import contextlib
from collections.abc import Iterator

import jax
from jax._src import config  # Most settings have no public thread-local context manager.

from ubjax.numerics.sums import get_full_precision

# The defaults of JAX 0.12. A setting that the installed version lacks is skipped.
STANDARD_SETTINGS = {
    # Random streams
    "jax_default_prng_impl": "threefry2x32",
    "jax_enable_custom_prng": False,
    "jax_high_dynamic_range_gumbel": False,
    "jax_legacy_random_uniform": True,
    "jax_random_normal_mode": "low",
    "jax_random_seed_offset": 0,
    "jax_threefry_partitionable": True,
    # Types
    "jax_explicit_x64_dtypes": "warn",
    "jax_numpy_dtype_promotion": "standard",
    # Rounding
    "jax_accurate_erf_inv": True,
    "jax_accurate_logistic": False,
    "jax_cpu_flush_subnormals": True,
    "jax_optimization_level": "UNKNOWN",
    "jax_softmax_custom_jvp": True,
    "jax_tanh_sech_jvp": False,
    "jax_use_direct_linearize": True,
    "jax_use_hlo_logistic_lowering": None,
    # The primitives in a trace
    "eager_constant_folding": False,
    "jax_custom_jvp3": False,
    "jax_custom_vjp3": False,
    "jax_error_checking_behavior_divide": "ignore",
    "jax_error_checking_behavior_nan": "ignore",
    "jax_error_checking_behavior_oob": "ignore",
    "jax_remat3": False,
    "jax_scan3": False,
    # Not JAX's default, which is None: the engine copies arrays to and from devices.
    "jax_transfer_guard": "allow",
    "jax_transfer_guard_device_to_device": "allow",
    "jax_transfer_guard_device_to_host": "allow",
    "jax_transfer_guard_host_to_device": "allow",
}


@contextlib.contextmanager
def use_standard_settings() -> Iterator[None]:
    """Applies STANDARD_SETTINGS to the calling thread. It is also a decorator, once called."""
    settings = STANDARD_SETTINGS | {"jax_default_matmul_precision": get_full_precision()}
    with contextlib.ExitStack() as stack:
        for name, value in settings.items():
            state = config.config_states.get(name)
            if state is not None and state.value != value:  # Entering all takes 0.1 ms.
                stack.enter_context(state(value))
        if not jax.sharding.get_abstract_mesh().empty:
            stack.enter_context(jax.set_mesh(None))
        yield


def describe_settings() -> str:
    """Return the calling thread's value of every setting, and the platform that it traces for."""
    values = {name: state.value for name, state in config.config_states.items()}
    return repr((sorted(values.items()), jax.default_backend()))
