"""A description of a job, by which checkpoints and other processes recognise it."""

import hashlib
import json
from typing import Any

import jax

from ubjax.engine.job import Job
from ubjax.engine.programs import is_built_in
from ubjax.engine.runs import MIN_TABLE_CAPACITY, Run
from ubjax.storage.configuration import describe

UNHASHABLE_CODE = "unknown"  # the digest of code that calls back into Python


def describe_experiment(job: Job) -> dict[str, Any]:
    """Return, as JSON values, all that the records depend on except the seeds and the rounding."""
    settings = job.settings
    # The function that builds each swept setting may have changed, or a file that it reads.
    swept_points = [run.point for run in job.runs] if job.grid.axes else []
    swept_envs = {id(point.env): point.env for point in swept_points}
    description = {
        "horizon": settings.horizon,
        "seed": settings.seed,
        "rounds": describe(settings.rounds, 0),
        "record": sorted(settings.record),
        "precision": jax.dtypes.canonicalize_dtype(float).name,
        "learners": describe(job.grid.learners),
        "env": describe(job.grid.env),
        "swept learners": describe([point.learner for point in swept_points]),
        "swept envs": describe(list(swept_envs.values())),
        "order": [run.name for run in job.runs],
        "code": [
            None if is_built_in(group.loop) else _hash_user_code(run)
            for run, group in zip(job.runs, job.list_run_groups(), strict=True)
        ],
    }
    return json.loads(json.dumps(description))


def require_same_experiment(job: Job) -> None:
    """Raise ValueError unless every process has the same experiment and the same seeds."""
    if job.process_group.count == 1:
        return
    text = json.dumps([describe_experiment(job), describe(job.settings.seeds, 0)])
    if not job.process_group.is_same_everywhere(text):
        raise ValueError(
            "the processes were given different simulations: pass the same arguments in each, or "
            "pass distributed=False to run them independently"
        )


def _hash_user_code(run: Run) -> str:
    """Return a digest of the programs, and of the values that a user's `bind` may have computed.

    Built-in code needs none, as `RunGroup.revision` identifies its changes.
    """
    loop, programs = run.trace(MIN_TABLE_CAPACITY)  # A table may have grown since.
    digests = [programs.start.digest, programs.advance.digest]
    values = describe(jax.tree.leaves((loop.learner, loop.env)), 0)
    text = json.dumps([digests, values])
    return hashlib.sha256(text.encode()).hexdigest() if all(digests) else UNHASHABLE_CODE
