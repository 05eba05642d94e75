"""`ubjax demo`: one study in which only generalising helps, and one in which only personalising."""

import dataclasses
import pathlib

from typer import echo

import ubjax as ub
from ubjax.cli import options
from ubjax.cli.output import save_result_and_plot

_DECIMALS = {"regret": 1, "low": 1, "high": 1, "median": 1, "per_round": 3}


@dataclasses.dataclass(frozen=True)
class Study:
    file_stem: str
    title: str
    conclusion: str
    learners: "list[ub.Learner]"
    env: "ub.Environment"
    horizon: int
    seed_count: int


def run_demo(
    output_directory: options.OutputDirectory = pathlib.Path("ubjax-demo"),
    backend: options.Backend = None,
) -> None:
    """Run the universal rule beside baselines, on handwritten digits and on returning users."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for study in build_studies():
        echo(f"{study.title}: {study.horizon:,} rounds, {study.seed_count:,} seeds")
        result = ub.simulate(
            study.learners,
            study.env,
            horizon=study.horizon,
            seeds=study.seed_count,
            backend=backend or "auto",
        )
        stem = output_directory / study.file_stem
        message = save_result_and_plot(result, "regret", stem, study.title)
        table = ub.summarize(result).sort_values("regret").round(_DECIMALS).rename_axis(None)
        echo(f"{table.to_string()}\n{study.conclusion}\n{message}\n")


def build_studies() -> list[Study]:
    return [_build_digits_study(), _build_returning_users_study()]


def _build_digits_study() -> Study:
    import numpy as np
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    return Study(
        "digits",
        "Handwritten digits (Alpaydin and Kaynak), one pass",
        "No image comes twice. The published rule has only constant policies yet, and guesses as\n"
        "EXP3 does. The mixture, with no tuning, makes under half of LinUCB's mistakes.",
        [ub.UniversalMixture(), ub.UniversalRule(), ub.LinUCB(), ub.Exp3()],
        ub.envs.Classification(pixels / np.linalg.norm(pixels, axis=1, keepdims=True), labels),
        horizon=len(labels),
        seed_count=64,
    )


def _build_returning_users_study() -> Study:
    return Study(
        "returning-users",
        "50 returning users, each with a random best of 4 actions",
        "Nothing carries over between users, so LinUCB and UCB1 fail. The published rule restarts\n"
        "whenever a user's visits quadruple. The same mixture finds that it should personalise.",
        [
            ub.UniversalMixture(),
            ub.UniversalRule(),
            ub.PerContext(ub.Exp3()),
            ub.LinUCB(),
            ub.UCB1(),
        ],
        ub.envs.Contextual(ub.envs.processes.FiniteSupport(50), ub.envs.mechanisms.RandomBest(4)),
        horizon=10_000,
        seed_count=64,
    )
