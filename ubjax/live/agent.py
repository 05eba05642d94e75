"""A learner with its state, for a user's own loop."""

import copy
import math
import os
import threading
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from ubjax.contexts.table import find_tables
from ubjax.core import validation
from ubjax.core.interfaces import Learner
from ubjax.core.problem import Problem, UnsuitableProblemError
from ubjax.data.feature_encoder import FeatureEncoder
from ubjax.data.log import Log
from ubjax.live import requests
from ubjax.live.agent_file import read_agent, write_agent
from ubjax.live.agent_program import AgentProgram, ProgramSettings, needs_dense_ids
from ubjax.live.decisions import DecisionStore
from ubjax.live.history import export_history
from ubjax.live.requests import Request
from ubjax.live.resizing import choose_capacity
from ubjax.live.runtime import AgentRuntime
from ubjax.live.schema import Schema
from ubjax.numerics.pytrees import unflatten_arrays

_SUM_TOLERANCE = 1e-3


class Choice(NamedTuple):
    """What `Agent.decide` returns."""

    action: Any
    round: int
    probability: float | None


class Choices(NamedTuple):
    """What `Agent.act_batch` returns: arrays with an entry per row."""

    actions: np.ndarray
    rounds: np.ndarray
    probabilities: np.ndarray | None


class Agent:
    """A learner with its state, for an online loop: call `act`, then `update` with the reward.

    The reward may come at any later time. Each call is atomic: one that raises an error has changed
    nothing, and one that is interrupted takes effect entirely or not at all. Calls from several
    threads run one at a time. `copy.copy`, `copy.deepcopy` and `pickle` give independent agents.

    Args:
        learner: any learner.
        problem: the actions, the features and the reward range, such as `env.problem`.
        seed: a non-negative integer of any size, which determines all randomness.
        history: how many of the latest rewarded decisions to keep for `to_log`. If it is positive,
            a probability that the learner does not report is estimated in each `act`.

    Example:
        >>> agent = ub.Agent(ub.UCB1(), ub.Problem(ub.Finite(2)))
        >>> action = agent.act()
        >>> agent.pending
        [1]
        >>> agent.update(1.0)
        >>> agent.pending
        []
    """

    def __init__(
        self, learner: Learner, problem: Problem, *, seed: int = 0, history: int = 0
    ) -> None:
        schema = Schema.from_problem(validation.instance(Problem)("problem", problem))
        self.__setstate__({"_runtime": _create_runtime(learner, schema, seed, history)})

    @classmethod
    def from_log(
        cls,
        learner: Learner,
        log: Log,
        *,
        seed: int = 0,
        reward_range: tuple[float, float] | None = None,
        history: int = 100_000,
        context_count: int = 0,
    ) -> Self:
        """Creates an agent with a log's action names and encoder, and fits it to the log.

        Args:
            learner: a learner that can learn from logged actions; see `fit`.
            log: the logged rounds.
            seed: as in the class.
            reward_range: the bounds of all rewards, including later ones. Either may be infinite.
                By default the log's.
            history: as in the class. The log's own rows are not kept.
            context_count: the number of distinct contexts to allocate tables for, if it exceeds the
                log's. A table that fills is enlarged, which recompiles the learner.

        Returns:
            An agent that takes raw records if the log has an encoder, and returns actions' names.
        """
        schema = Schema.from_log(validation.instance(Log)("log", log), reward_range)
        context_count = validation.integer(0)("context_count", context_count)
        context_count = max(context_count, int(log.ids.max()) + 1)
        agent = cls._from_runtime(_create_runtime(learner, schema, seed, history, context_count))
        agent.fit(log)
        return agent

    def fit(self, log: Log) -> None:
        """Learns from a log's rows in order, in addition to what it has learnt. Each is a round.

        For a learner that `ignores_contexts`, the rows are resampled by their propensities.

        Args:
            log: rounds whose actions are matched to the agent's by name. If it was read from a
                table, that must be with `encoder=agent.encoder`.

        Raises:
            NotImplementedError: if the learner cannot learn from actions that it did not choose.
        """
        validation.instance(Log)("log", log)
        with self._lock:
            schema = self._get_finite_schema("fit")
            if schema.problem.full_feedback:
                raise ValueError("fit cannot train with full_feedback=True: a log has no labels")
            if self._runtime.round == 0:  # It has learnt nothing in other units.
                schema = schema.adopt_encoder(log)
            self._runtime.fit(schema, log)

    def act(
        self,
        features: Any = None,
        *,
        context_id: Any = None,
        mask: Any = None,
        action_features: Any = None,
    ) -> Any:
        """Chooses an action, and adds its round to `pending`.

        Args:
            features: [d]; or, if the agent has an `encoder`, a raw record such as a dict.
            context_id: a number, a string or a tuple of these that identifies the context. By
                default it is the record's id, and otherwise equal features are one context. If the
                problem has `num_ids`, and either has no features or the learner uses the id as a
                number, it is required, from 0 to `num_ids` - 1.
            mask: [K], True where an action is available, if the problem is masked. K is the length
                of `action_names`.
            action_features: [K, m], if the problem has them; or K raw records, if the agent has an
                `action_encoder`. By default the log's, if they were the same in all its rows.

        Returns:
            An entry of `action_names`, or an array if the action space is a `Box`.
        """
        with self._lock:
            runtime = self._runtime
            schema = runtime.schema
            if not isinstance(features, np.ndarray):
                features, context_id = requests.read_record(schema, features, context_id)
            if mask is not None or runtime.program.is_masked:
                mask = requests.expand_mask(schema, mask)
            if schema.problem.action_features:
                action_features = requests.expand_action_features(schema, action_features)
            action = runtime.act(features, context_id, mask, action_features)
            return schema.names[action] if schema.names else action

    def decide(self, features: Any = None, **arguments: Any) -> Choice:
        """Calls `act`, and reads `round` and `probability` before another thread can change them.

        Args:
            features: as for `act`.
            **arguments: the other arguments of `act`.

        Returns:
            A named tuple of `action`, `round` and `probability`.
        """
        with self._lock:
            return Choice(self.act(features, **arguments), self.round, self.probability)

    def act_batch(
        self,
        features: Any,
        *,
        context_id: Any = None,
        mask: Any = None,
        action_features: Any = None,
    ) -> Choices:
        """Does what `act` would do for each row in turn, in a compiled loop.

        Args:
            features: [rows, d]; or, if the agent has an `encoder`, a table or a list of records.
            context_id: [rows], as for `act`.
            mask: [rows, K], or [K] for all rows.
            action_features: [rows, K, m], or [K, m] for all rows.

        Returns:
            A named tuple of the arrays `actions`, `rounds` and `probabilities`. The last is None if
            `probability` would be.
        """
        with self._lock:
            runtime = self._runtime
            schema = runtime.schema
            request = Request(features, context_id, mask, action_features)
            choices = runtime.act_batch(requests.read_batch(schema, request))
            rounds = runtime.round + np.arange(1 - len(choices), 1)
        indices = choices["action"]
        actions = schema.name_array[indices] if schema.names else indices.copy()
        has_probabilities = "probability" in (choices.dtype.names or ())
        return Choices(
            actions, rounds, choices["probability"].astype(float) if has_probabilities else None
        )

    def update(self, reward: float, *, round: int | None = None, label: Any = None) -> None:
        """Learns from the reward of a decision.

        Args:
            reward: in the problem's range.
            round: `agent.round` just after that decision. It is needed if several are `pending`.
            label: the best action, if the problem has full feedback.
        """
        with self._lock:
            self._runtime.update(reward, round, label)

    def update_batch(self, rewards: Any, rounds: Any, *, labels: Any = None) -> None:
        """Does what `update` would do for each reward in turn, in a compiled loop.

        Args:
            rewards: [n], in the problem's range.
            rounds: [n], the pending round of each reward, in any order.
            labels: [n], the best actions, if the problem has full feedback.
        """
        with self._lock:
            self._runtime.update_batch(rewards, self._runtime.resolve_rounds(rounds), labels)

    def forget(self, round: Any = None, *, before: int | None = None) -> None:
        """Discards pending decisions whose rewards will never come. Nothing else discards one.

        Args:
            round: a pending round, or a list of them. It is needed if several are `pending`.
            before: instead of `round`, discards every pending round below this one.
        """
        with self._lock:
            if before is None:
                is_list = np.ndim(round) > 0
                runtime = self._runtime
                rounds = (
                    runtime.resolve_rounds(round) if is_list else [runtime.resolve_round(round)]
                )
            elif round is None:
                limit = validation.integer(-math.inf, math.inf)("before", before)  # type: ignore[arg-type]
                rounds = [pending for pending in self.pending if pending < limit]
            else:
                raise TypeError(f"forget takes round or before, not both: got {round} and {before}")
            self._runtime.forget(rounds)

    def predict_probabilities(self, features: Any = None, **arguments: Any) -> np.ndarray:
        """Computes the probability with which the next `act` would choose each action.

        If the learner has no closed form, they are the frequencies in 1,024 independent draws,
        whose standard error is at most 0.016. The agent does not change.

        Args:
            features: one context as for `act`, several as for `act_batch`, or a `Log`.
            **arguments: the other arguments of `act` or `act_batch`. A log has its own. By default
                every action is available.

        Returns:
            [K] for one context and otherwise [rows, K], in the order of `action_names`.
        """
        values = self._predict("predict_probabilities", features, **arguments)
        totals = values.sum(-1, keepdims=True)
        if not (abs(totals - 1) < _SUM_TOLERANCE).all() or (values < 0).any():
            raise ValueError(
                f"{type(self.learner).__name__} gave no valid distribution over the available "
                "actions: are the features so large that its numbers overflow?"
            )
        return values / totals

    def predict_rewards(self, features: Any = None, **arguments: Any) -> np.ndarray:
        """Estimates each action's mean reward, with no exploration bonus. Nothing is changed.

        Args:
            features: as for `predict_probabilities`.
            **arguments: as for `predict_probabilities`.

        Returns:
            [K] or [rows, K], in the rewards' units; NaN where the learner has no estimate yet.

        Raises:
            NotImplementedError: if the learner does not estimate rewards.
        """
        return self._predict("predict_rewards", features, **arguments) + self.problem.reward_offset

    def _predict(
        self,
        method_name: str,
        features: Any,
        *,
        context_id: Any = None,
        mask: Any = None,
        action_features: Any = None,
    ) -> np.ndarray:
        with self._lock:
            runtime, schema = self._runtime, self._get_finite_schema(method_name)
            request = Request(features, context_id, mask, action_features)
            request = requests.read_query(schema, request)
            values = runtime.predict(request, method_name)
        values = values[:, schema.is_active] if schema.removed else values
        return values[0] if requests.is_single_context(features) else values

    def add_action(self, name: Any = None, features: Any = None) -> None:
        """Adds an action, and keeps what was learnt and every pending decision. It recompiles.

        Args:
            name: a string or a number; by default the next unused index. A removed action's name
                restores that action, with what was learnt about it.
            features: [m] or a raw record, if the agent stores each action's features.

        Raises:
            NotImplementedError: if the learner's state has no meaning with one more action.
        """
        with self._lock:
            schema = self._get_finite_schema("add_action")
            schema = schema.add_action(name, features, self.round + 1)
            try:
                self._runtime.set_schema(schema)
            except NotImplementedError as error:
                raise NotImplementedError(
                    f"{type(self.learner).__name__} cannot gain an action: {error}. "
                    "Create a new agent with all the actions"
                ) from error

    def remove_action(self, name: Any) -> None:
        """Stops choosing an action. Its pending decisions can still get their rewards.

        The action is masked from now on, so the first removal may recompile.

        Args:
            name: an entry of `action_names`.
        """
        with self._lock:
            schema = self._get_finite_schema("remove_action").remove_action(name)
            try:
                self._runtime.set_schema(schema)
            except UnsuitableProblemError as error:
                raise NotImplementedError(
                    f"remove_action masks the action, and {error}. Create a new agent without it"
                ) from error

    def to_log(self) -> Log:
        """Exports the latest `history` rewarded decisions, in the order in which they were made.

        Returns:
            A log with the agent's probabilities as its propensities, its names and its encoders.
        """
        with self._lock:
            return export_history(self._runtime)

    @property
    def learner(self) -> Learner:
        """The learner, unbound."""
        return self._runtime.program.settings.learner

    @property
    def problem(self) -> Problem:
        """The problem. Its actions include the added ones, and also the removed ones."""
        return self._runtime.schema.problem

    @property
    def seed(self) -> int:
        """The seed of all random numbers."""
        return self._runtime.program.settings.seed

    @property
    def round(self) -> int:
        """The number of the latest round, from 1. Each fitted row counts as a round."""
        return self._runtime.round

    @property
    def probability(self) -> float | None:
        """That of the latest action. It is None if the learner reports none and `history` is 0."""
        return self._runtime.probability

    @property
    def action_names(self) -> tuple[Any, ...]:
        """The actions that it can choose: a log's names, or else indices. Empty unless `Finite`."""
        return self._runtime.schema.active_names

    @property
    def encoder(self) -> FeatureEncoder | None:
        """The encoder of raw records, or None if the agent takes only arrays."""
        return self._runtime.schema.encoder

    @property
    def action_encoder(self) -> FeatureEncoder | None:
        """The encoder of actions' raw records, or None."""
        return self._runtime.schema.action_encoder

    @property
    def pending(self) -> list[int]:
        """The rounds that await their rewards."""
        with self._lock:
            return list(self._runtime.get_decisions().pending)

    @property
    def state(self) -> Any:
        """A copy of the learner's state."""
        with self._lock:
            program = self._runtime.program
            arrays = program.step.get_arrays(self._runtime.get_state())
            return unflatten_arrays(program.state_types, map(np.array, arrays))

    @property
    def evictions(self) -> int:
        """The number of contexts evicted from tables that the learner's `capacity` limits."""
        with self._lock:
            return sum(int(table.evictions) for table in find_tables(self._runtime.view_state()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the agent with its encoders, pending decisions and history, atomically.

        Args:
            path: the file, in NumPy's `.npz` format. A failed write leaves an existing one intact.
        """
        with self._lock:
            write_agent(path, self._runtime)

    @classmethod
    def load(cls, path: str | os.PathLike[str], learner: Learner | None = None) -> Self:
        """Reads an agent that `save` wrote.

        Args:
            path: the file.
            learner: the saved agent's learner. A file holds no code, so this is required if the
                learner has a user-defined class or function.

        Returns:
            An agent that continues exactly as the saved one would have.
        """
        return cls._from_runtime(read_agent(path, learner))

    @classmethod
    def _from_runtime(cls, runtime: AgentRuntime) -> Self:
        agent = cls.__new__(cls)
        agent.__setstate__({"_runtime": runtime})
        return agent

    def _get_finite_schema(self, method_name: str) -> Schema:
        schema = self._runtime.schema
        if not schema.names:
            raise UnsuitableProblemError(
                f"{method_name} needs Finite actions, but the agent's are {schema.problem.actions}"
            )
        return schema

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            attributes = vars(self) | {"_runtime": copy.copy(self._runtime)}
        del attributes["_lock"]
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._runtime: AgentRuntime
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"Agent({self.learner!r}, round={self.round}, pending={len(self.pending)})"


def _create_runtime(
    learner: Learner, schema: Schema, seed: int, history: int, context_count: int = 0
) -> AgentRuntime:
    validation.instance(Learner)("learner", learner)
    history = validation.integer(0)("history", history)
    if history and not schema.names:
        raise UnsuitableProblemError(
            f"history={history} needs Finite actions, as a Log does, but the problem's are "
            f"{schema.problem.actions}: pass history=0"
        )
    settings = ProgramSettings(
        learner=learner,
        problem=schema.problem,
        seed=validation.integer(0, math.inf)("seed", seed),
        capacity=choose_capacity(context_count),
        x64=jax.enable_x64.value,
        uses_dense_ids=needs_dense_ids(learner, schema.problem),
        requires_probability=history > 0,
    )
    program = AgentProgram(settings)
    return AgentRuntime(schema, program, program.create_state(), DecisionStore(history))
