"""The Gymnasium adapter. It needs the extra `gym`."""

import copy
from typing import Any, Self

import gymnasium
import jax
import numpy as np
from gymnasium import spaces

from ubjax.compiler.jax_settings import use_standard_settings
from ubjax.core import validation
from ubjax.core.interfaces import Environment
from ubjax.core.problem import UnsuitableProblemError
from ubjax.core.spaces import Box, Countable
from ubjax.engine.runner import SimulationError
from ubjax.engine.settings import MAX_HORIZON, derive_root_key
from ubjax.live.env_program import EnvProgram
from ubjax.live.step import StepState


class GymEnv(gymnasium.Env):
    """A Gymnasium environment whose episodes are `horizon` rounds of a ubjax environment.

    An episode ends truncated. An observation is the features; with none it is the context id, or 0.
    With per-action features it is a dict of `context` and `action_features`. `info` has the
    `context_id` and the `action_mask` where there are any, and after a step its `regret` and, with
    full feedback, its `label`. `reset(seed=s)` draws the noise of the first seed of
    `simulate(seed=s)`.

    An interrupted call takes effect entirely or not at all. `copy.copy`, `copy.deepcopy` and
    `pickle` give independent environments.

    Args:
        env: an environment with `Finite` or `Box` actions, and no delayed or batched rewards.
        horizon: the number of rounds in an episode.
    """

    @use_standard_settings()
    def __init__(self, env: Environment, horizon: int) -> None:
        self.horizon = validation.integer(1, MAX_HORIZON)("horizon", horizon)
        validation.instance(Environment)("env", env)
        self.problem = problem = env.problem_for(self.horizon)
        if isinstance(problem.actions, Countable):
            raise UnsuitableProblemError(
                f"env has the actions {problem.actions}, for which Gymnasium has no space: "
                "use Finite or Box actions"
            )
        if problem.timing.span > 1:
            raise UnsuitableProblemError(
                f"env has delayed rewards ({problem.timing}), which Gymnasium's step cannot "
                "return: remove the Delayed or Batched wrapper"
            )
        actions = problem.actions
        self._dtype = jax.dtypes.canonicalize_dtype(float).type
        self.action_space = (
            self._make_box(actions) if isinstance(actions, Box) else spaces.Discrete(actions.size)
        )
        context = (
            self._make_box(problem.features)
            if problem.features.dimension
            else spaces.Discrete(problem.num_ids or 1)
        )
        self.observation_space = context
        if problem.action_features:
            rows = self._make_box(problem.action_features, problem.num_actions)
            self.observation_space = spaces.Dict(context=context, action_features=rows)
        self._program = EnvProgram(env, problem, jax.enable_x64.value)
        self._round = 0
        self._state = StepState([])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_state": self._program.take_snapshot(self._state)}

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        # Gymnasium's generator advances in a copy, and is assigned atomically with the state.
        seeded = gymnasium.Env()
        seeded._np_random = copy.deepcopy(self._np_random) if seed is None else None
        seeded._np_random_seed = self._np_random_seed
        seeded.reset(seed=seed)
        root_key = derive_root_key(int(seeded.np_random.integers(2**63)) if seed is None else seed)
        state, observed = self._program.reset(root_key)
        observation, info = self._convert_observation(observed)
        self.__dict__.update(vars(seeded), _round=1, _state=state)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not 0 < self._round <= self.horizon:
            raise gymnasium.error.ResetNeeded("call reset before the first step of each episode")
        if isinstance(self.action_space, spaces.Box):
            action = np.asarray(action, self.action_space.dtype)
        if not self.action_space.contains(action):
            raise ValueError(f"the action {action!r} is not in {self.action_space}")
        is_last = self._round == self.horizon
        state, outcome, observed = self._program.step(self._state, action, is_last=is_last)
        if not outcome.is_valid:
            low, high = self.problem.reward_range
            raise SimulationError(
                f"round {self._round}: the reward {outcome.reward} is not in [{low}, {high}]"
            )
        observation, info = self._convert_observation(observed)
        info["regret"] = float(outcome.regret)
        if self.problem.masked:
            info["available"] = bool(outcome.is_available)
        if self.problem.full_feedback:
            info["label"] = outcome.label
        reward = float(outcome.reward) + self.problem.reward_offset
        self.__dict__.update(_round=self._round + 1, _state=state)  # One call, so it is atomic.
        return observation, reward, False, is_last, info

    def _convert_observation(self, observed: Any) -> tuple[Any, dict[str, Any]]:
        info = {}
        if observed.context_id is not None:
            info["context_id"] = observed.context_id
        if observed.mask is not None:
            info["action_mask"] = observed.mask.astype(np.int8)
        context_index = np.int64(observed.context_id if self.problem.num_ids else 0)
        features = self._convert_points(observed.features, self.problem.features)
        context = features if len(features) else context_index
        if self.problem.action_features is None:
            return context, info
        rows = self._convert_points(observed.action_features, self.problem.action_features)
        return {"context": context, "action_features": rows}, info

    def _convert_points(self, points: Any, box: Box) -> np.ndarray:
        """Returns the points in their original coordinates, in float64 if `box` has an offset."""
        converted = np.array(points, self._dtype)
        return converted + np.array(box.offset) if box.offset else converted

    def _make_box(self, box: Box, *leading_shape: int) -> spaces.Box:
        corners = (self._convert_points(corner, box) for corner in (box.low, box.high))
        low, high = (np.tile(corner, (*leading_shape, 1)) for corner in corners)
        return spaces.Box(low, high, dtype=low.dtype.type)
