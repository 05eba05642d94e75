"""An environment's part of a round as a compiled step: respond to an action, then observe."""

import copy
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.contexts.table import select_state
from ubjax.core import conformance
from ubjax.core.interfaces import Decision, Environment, Observation
from ubjax.core.problem import Problem
from ubjax.engine.programs import TraceScope, convert_fields
from ubjax.live.step import CompiledStep, StepState
from ubjax.loop.metrics import compute_regret
from ubjax.loop.round import observe, respond
from ubjax.loop.streams import Stream, derive_key
from ubjax.numerics.noise import draw
from ubjax.numerics.packing import pack, unpack, widen_dtype


class Outcome(NamedTuple):
    """The response to one action. If the reward is not valid, the state does not advance."""

    reward: Any
    regret: Any
    is_valid: Any
    is_available: Any
    label: Any


class _EnvState(NamedTuple):
    context_key: jax.Array
    reward_key: jax.Array
    env: Any
    observation: Any = None


class EnvProgram:
    """The compiled `reset` and `step` of an environment. The caller holds the state.

    It draws the noise of `simulate`'s first seed.
    """

    def __init__(self, env: Environment, problem: Problem, x64: bool) -> None:
        self._env = env
        self._problem = problem
        self._x64 = x64
        with jax.enable_x64(x64):
            self._compile(env, problem)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._env, self._problem, self._x64)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Only the steps are mutable, so nothing is traced again."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        clone._reset, clone._step = copy.deepcopy((self._reset, self._step))
        return clone

    def _compile(self, env: Environment, problem: Problem) -> None:
        action = problem.actions.sequence(0)
        self._action_template = np.zeros(action.shape, jax.dtypes.canonicalize_dtype(action.dtype))
        with (
            jax.default_device(jax.local_devices(backend="cpu")[0]),
            TraceScope().retrace_user_code(env),
        ):
            env = convert_fields(env)
            state = jax.eval_shape(self._initialize_state, env, np.zeros(2, np.uint32))
            _, outcome = jax.eval_shape(self._respond, env, state, self._action_template)
            self._observation_types = state.observation
            self._reply_types = outcome, state.observation
            sizes = [
                _count_words(tree) for tree in ((True, self._action_template), self._reply_types)
            ]
            self._reset = CompiledStep(
                self._trace_reset, env, state, 2, _count_words(state.observation)
            )
            self._step = CompiledStep(self._trace_step, env, state, *sizes)

    def reset(self, root_key: np.ndarray) -> tuple[StepState, Observation]:
        state, reply = self._reset.create_state(root_key.tobytes())
        return state, _decode_words(reply, self._observation_types)

    def step(
        self, state: StepState, action: Any, *, is_last: bool
    ) -> tuple[StepState, Outcome, Observation]:
        """After the last round, which may be a table's last row, its observation is repeated."""
        message = (
            np.int32(is_last).tobytes() + np.asarray(action, self._action_template.dtype).tobytes()
        )
        state, reply = self._step(state, message)
        outcome, observation = _decode_words(reply, self._reply_types)
        return state, outcome, observation

    def take_snapshot(self, state: StepState) -> StepState:
        """Returns an equal state with no message log."""
        return StepState.from_arrays(self._step.get_arrays(state))

    def _trace_reset(self, env: Environment, root_key: jax.Array, _: Any) -> tuple[Any, jax.Array]:
        state = self._initialize_state(env, root_key)
        return state, pack(state.observation)

    def _trace_step(self, env: Environment, words: jax.Array, state: Any) -> tuple[Any, jax.Array]:
        is_last, action = unpack(words, (True, self._action_template))
        updated, outcome = self._respond(env, state, action)
        observed = self._observe(env, updated, state.observation.round + 1)
        state = select_state(outcome.is_valid & ~is_last, observed, state)
        return state, pack((outcome, state.observation))

    def _initialize_state(self, env: Environment, root_key: jax.Array) -> _EnvState:
        streams = Stream.CONTEXT, Stream.REWARD, Stream.ENV_INIT
        context_key, reward_key, init_key = (derive_key(root_key, 0, stream) for stream in streams)
        env_state = conformance.convert_to_arrays(env.init(init_key))
        return self._observe(env, _EnvState(context_key, reward_key, env_state), jnp.int32(1))

    def _observe(self, env: Environment, state: _EnvState, round: jax.Array) -> _EnvState:
        noise = draw(env.context_noise, state.context_key, round)
        env_state, observation = observe(env, self._problem, state.env, round, noise)
        return state._replace(env=env_state, observation=conformance.convert_to_arrays(observation))

    def _respond(
        self, env: Environment, state: _EnvState, action: Any
    ) -> tuple[_EnvState, Outcome]:
        """Replaces an unavailable action by the worst available one, as samplers ignore masks."""
        observation = state.observation
        is_available = observation.mask is None or observation.mask[action]
        if observation.mask is not None:
            means = jnp.where(observation.mask, env.mean_rewards(state.env, observation), jnp.inf)
            action = jnp.where(is_available, action, jnp.argmin(means))
        noise = draw(env.reward_noise, state.reward_key, observation.round)
        decision = Decision(action=action)
        env_state, transition = respond(env, self._problem, state.env, observation, decision, noise)
        low, high = self._problem.reward_range
        reward = transition.reward
        is_valid = jnp.isfinite(reward) & (reward >= low) & (reward <= high)
        label = transition.observation.label
        outcome = Outcome(reward, compute_regret(transition), is_valid, is_available, label)
        return state._replace(env=env_state), conformance.convert_to_arrays(outcome)


def _count_words(tree: Any) -> int:
    return len(jax.eval_shape(pack, tree))


def _decode_words(words: bytes, types: Any) -> Any:
    """The NumPy equivalent of `unpack`."""
    leaves, structure = jax.tree.flatten(types)
    arrays = []
    offset = 0
    for leaf in leaves:
        stored = np.frombuffer(words, widen_dtype(leaf.dtype), leaf.size, offset)
        arrays.append(stored.astype(leaf.dtype).reshape(leaf.shape))
        offset += stored.nbytes
    return jax.tree.unflatten(structure, arrays)
