"""One learner in one environment, bound and traced on demand."""

import contextlib
import dataclasses
import functools
from typing import Any, NamedTuple

import jax

from ubjax.core.interfaces import Environment, Learner
from ubjax.core.problem import Problem, UnsuitableProblemError
from ubjax.engine.grid import Point
from ubjax.engine.programs import TraceScope, check_fields, convert_fields, is_built_in
from ubjax.engine.settings import Settings
from ubjax.engine.tracing import RunPrograms
from ubjax.loop.seed import Loop

MIN_TABLE_CAPACITY = 2**10


class Binding(NamedTuple):
    """The learner as bound and traced for one capacity of its context tables."""

    loop: Loop
    programs: RunPrograms


class PreparedEnvironment:
    """A checked environment with its problem, for all the runs that share it."""

    def __init__(self, env: Environment, horizon: int, trace_scope: TraceScope) -> None:
        self._env = env
        with contextlib.nullcontext() if is_built_in(env) else trace_scope.retrace_user_code(env):
            self.problem = env.problem_for(horizon)
        check_fields(env)

    @functools.cached_property
    def converted(self) -> Environment:
        """It is lazy, as only the first run of a group needs its fields on a device."""
        return convert_fields(self._env)


@dataclasses.dataclass(eq=False)
class Run:
    """All seeds of one point of a grid. It binds the learner once for each table capacity.

    Attributes:
        index: that of `point` in the grid.
        env: that of `point`.
        settings: with this process's seeds only.
    """

    index: int
    point: Point
    env: PreparedEnvironment
    settings: Settings
    trace_scope: TraceScope

    def __post_init__(self) -> None:
        self._learners: dict[int | None, Learner] = {}
        self._bindings: dict[int | None, Binding] = {}

    @property
    def name(self) -> str:
        return self.point.name

    @property
    def problem(self) -> Problem:
        return self.env.problem

    def bind_learner(self, table_capacity: int | None) -> Learner:
        """Return the bound learner. Its fields are checked, but not copied to a device."""
        if table_capacity not in self._learners:
            problem = dataclasses.replace(self.problem, table_capacity=table_capacity)
            try:
                learner = self.point.learner.bind(problem)
            except UnsuitableProblemError as error:
                error.add_note(f"Raised while binding the learner {self.name!r}.")
                raise
            check_fields(learner)
            self._learners[table_capacity] = learner
        return self._learners[table_capacity]

    def list_fields(self, table_capacity: int | None) -> tuple[list[Any], Any]:
        """Return the leaves and the structure of the bound learner and the environment.

        They are the first leaves of the loop, as yet without conversion.
        """
        return jax.tree.flatten((self.bind_learner(table_capacity), self.point.env))

    def trace(self, table_capacity: int | None) -> Binding:
        if table_capacity not in self._bindings:
            learner = self.bind_learner(table_capacity)
            loop = Loop(
                convert_fields(learner),
                self.env.converted,
                *self.settings.loop_arrays,
                record=self.settings.record,
                checks_learner=not is_built_in(learner),
                checks_env=not is_built_in(self.point.env),
            )
            self._bindings[table_capacity] = Binding(loop, self.trace_scope.get_programs(loop))
        return self._bindings[table_capacity]
