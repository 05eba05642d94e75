"""An agent's file: a JSON header and arrays, with no pickle."""

import dataclasses
import math
import os
from collections.abc import Iterable

import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Learner
from ubjax.core.timing import Timing
from ubjax.engine.programs import is_built_in
from ubjax.live.agent_program import AgentProgram, ProgramSettings
from ubjax.live.decisions import DecisionStore, split_rows
from ubjax.live.runtime import AgentRuntime
from ubjax.live.schema import Schema
from ubjax.live.step import StepState
from ubjax.numerics.pytrees import create_zeros
from ubjax.registry import build_object
from ubjax.storage import archive
from ubjax.storage.configuration import describe, find_difference
from ubjax.storage.embedding import embed_arrays, embed_rows

FORMAT_VERSION = 4


def write_agent(path: str | os.PathLike[str], runtime: AgentRuntime) -> None:
    state = runtime.get_state()
    program, decisions = runtime.program, runtime.get_decisions()
    settings = program.settings
    header = {
        "learner": describe(settings.learner, math.inf),
        "built_in": is_built_in(settings.learner),
        "problem": describe(dataclasses.replace(runtime.schema.problem, timing=Timing())),
        "schema": runtime.schema.to_dict(),
        "is_masked": program.is_masked,
        "seed": settings.seed,
        "round": runtime.round,
        "probability": runtime.probability,
        "capacity": settings.capacity,
        "x64": settings.x64,
        "uses_dense_ids": settings.uses_dense_ids,
        "history_size": decisions.history_size,
        "layout": _describe_layout(program),
    }
    arrays = archive.number_arrays(program.step.get_arrays(state), "state") | {
        "rounds": np.array(list(decisions.pending), np.int64),
        "pending": np.frombuffer(b"".join(decisions.pending.values()), np.uint32),
        "history_rounds": np.array(list(decisions.history), np.int64),
        "history": np.frombuffer(b"".join(decisions.history.values()), np.uint32),
    }
    archive.write(path, "agent", FORMAT_VERSION, header, arrays, compress=True)


def read_agent(path: str | os.PathLike[str], learner: Learner | None) -> AgentRuntime:
    header, arrays = archive.read(path, "agent", FORMAT_VERSION)
    if learner is None and not header["built_in"]:
        raise ValueError(
            f"{path} was saved with user-defined code in its {header['learner']['type']}: "
            "give that learner again, as Agent.load(path, learner)"
        )
    learner = learner or build_object(header["learner"], "learner")
    accepted = header.get("accepted", header["learner"])  # A migration may accept several.
    if difference := find_difference(accepted, describe(learner, math.inf), "learner"):
        raise ValueError(f"{path} was saved with another learner: {difference}")
    problem = build_object(header["problem"] | {"timing": Timing()}, "problem")
    settings = ProgramSettings(
        learner=validation.instance(Learner)("learner", learner),
        problem=dataclasses.replace(problem, masked=header["is_masked"]),
        seed=header["seed"],
        capacity=header["capacity"],
        x64=header["x64"],
        uses_dense_ids=header["uses_dense_ids"],
        requires_probability=header["history_size"] > 0,
    )
    program = AgentProgram(settings)
    if header.get("needs_embedding"):
        arrays = arrays | _embed_in_current_layout(path, header["layout"], arrays, program)
    elif difference := find_difference(header["layout"], _describe_layout(program), "arrays"):
        raise ValueError(f"{path} was saved with a different state layout: {difference}")
    decisions = DecisionStore(
        header["history_size"],
        _pair_rows(arrays["rounds"], arrays["pending"]),
        _pair_rows(arrays["history_rounds"], arrays["history"]),
    )
    return AgentRuntime(
        Schema.from_dict(problem, header["schema"]),
        program,
        StepState(archive.list_arrays(arrays, "state")),
        decisions,
        header["round"],
        header["probability"],
    )


def _embed_in_current_layout(
    path: str | os.PathLike[str],
    layout: list[str],
    arrays: dict[str, np.ndarray],
    program: AgentProgram,
) -> dict[str, np.ndarray]:
    """The state and the pending decisions, with initial values for the arrays that they lack."""

    def select_entries(name: str, prefix: str) -> list[str]:
        key = f"['{name}']"
        return [prefix + entry.removeprefix(key) for entry in layout if entry.startswith(key)]

    pending_layout = archive.describe_layout((program.observation_types,))
    pending_layout += select_entries("decision", "[1]")
    try:
        state = embed_arrays(
            select_entries("state", ""),
            archive.list_arrays(arrays, "state"),
            program.view_state(program.create_state()),
        )
        pending = arrays["pending"]
        if row_count := len(arrays["rounds"]):
            zeros = create_zeros(program.pending_types)
            pending = embed_rows(pending_layout, pending.reshape(row_count, -1), zeros)
    except NotImplementedError as error:
        raise ValueError(f"{path} was saved with a different state layout: {error}") from None
    return archive.number_arrays(state, "state") | {"pending": pending}


def _describe_layout(program: AgentProgram) -> list[str]:
    return archive.describe_layout(
        {"state": program.state_types, "decision": program.decision_types}
    )


def _pair_rows(rounds: np.ndarray, words: np.ndarray) -> Iterable[tuple[int, bytes]]:
    rows = split_rows(words.reshape(len(rounds), -1)) if len(rounds) else []
    return zip(rounds.tolist(), rows, strict=True)
