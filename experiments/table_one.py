"""Draws Table 1 of the universal-learning paper as a grid of average-regret curves.

    python experiments/table_one.py [--horizon N] [--seeds N] [--out DIR]

Each cell runs the rule that `optimistically_universal` gives, on an instance whose process it
covers, and on the paper's counter-example from just outside that class.
"""

import dataclasses
import math

import matplotlib.pyplot as plt
import numpy as np
import study

import ubjax as ub
from ubjax.envs import Contextual, impossible, laws
from ubjax.envs.mechanisms import Peak, Piecewise, RandomBest, Smooth
from ubjax.envs.processes import IID, Autoregressive, Bursts, FiniteSupport, InverseSqrt

INTEGERS, INTERVAL, LINE = ub.Countable(), ub.Box.unit(1), ub.Box.unbounded(1)
UNRESTRICTED = "unrestricted"
CONTINUOUS = "continuous"
UNIFORMLY_CONTINUOUS = "uniformly_continuous"
REWARD_CLASSES = (UNRESTRICTED, CONTINUOUS, UNIFORMLY_CONTINUOUS)


@dataclasses.dataclass(frozen=True)
class Cell:
    actions: str
    rewards: str
    learnable: ub.Environment | None
    counterexample: ub.Environment
    metric: str = "regret"  # the regret that grows linearly on the counter-example

    @property
    def bounded(self):
        return self.counterexample.problem.bounded

    @property
    def name(self):
        bounded = "bounded" if self.bounded else "unbounded"
        return f"{bounded}, {self.rewards.replace('_', ' ')}; {self.actions}"

    @property
    def rule(self):
        """Where Table 1 has no rule, the one for continuous rewards is used."""
        rewards = self.rewards if self.learnable else CONTINUOUS
        settings = {} if self.bounded else {"scale": 0.1}
        return ub.optimistically_universal(self.counterexample.problem, rewards, **settings)


def build_step_function(left, right, threshold):
    return lambda features: left + (right - left) * (features[0] >= threshold)


def make_unbounded(env):
    return dataclasses.replace(env, law=laws.Exact(0, math.inf))


def build_heavy_tailed_env(actions):
    return Contextual(FiniteSupport(3), Peak(actions, depth=None), laws.Pareto(1.5))


def build_cells():
    personal = Contextual(InverseSqrt(), RandomBest())
    needle = impossible.needle_in_continuum()
    return [
        Cell("finite", UNRESTRICTED, personal, impossible.random_labels()),
        Cell(
            "countable",
            UNRESTRICTED,
            Contextual(IID(), Peak(INTEGERS, build_step_function(1, 0, 0.5))),
            impossible.needles(),
        ),
        Cell("uncountable", UNRESTRICTED, None, needle),
        Cell(
            "countable",
            UNRESTRICTED,
            build_heavy_tailed_env(INTEGERS),
            impossible.growing_stakes(INTEGERS),
        ),
        Cell("uncountable", UNRESTRICTED, None, make_unbounded(needle)),
        Cell("finite", CONTINUOUS, Contextual(Bursts(), Smooth()), impossible.random_labels()),
        Cell(
            "an interval",
            CONTINUOUS,
            Contextual(IID(), Peak(INTERVAL, build_step_function(0.25, 0.5, 0.5), 0.1)),
            impossible.needles(INTERVAL),
        ),
        Cell(
            "an interval",
            CONTINUOUS,
            build_heavy_tailed_env(INTERVAL),
            impossible.growing_stakes(INTERVAL),
        ),
        Cell(
            "an interval",
            UNIFORMLY_CONTINUOUS,
            Contextual(Bursts(), Peak(INTERVAL, depth=None)),
            impossible.random_labels(INTERVAL),
        ),
        Cell(
            "the line",
            UNIFORMLY_CONTINUOUS,
            Contextual(Autoregressive(), Peak(LINE, build_step_function(-1, 0, 0.0))),
            impossible.needles(LINE),
        ),
        Cell(
            "an interval",
            UNIFORMLY_CONTINUOUS,
            build_heavy_tailed_env(INTERVAL),
            impossible.fair_gambles(INTERVAL),
            "realised_hindsight_regret",
        ),
    ]


def list_slow_instances():
    """Instances that a rule covers, but on which its regret barely falls in any feasible run."""
    return {
        "ExpInf, 32 random cells": (ub.ExpInf(), Contextual(IID(), Piecewise(depth=5))),
        "ExpInf, a peak in each of 4 cells": (ub.ExpInf(), Contextual(IID(), Peak(ub.Box.unit(2)))),
        "nets, narrow peaks": (
            ub.UniversalRule(),
            Contextual(Bursts(), Peak(INTERVAL, width=0.05, depth=None)),
        ),
        "unbounded, scale=1": (ub.PerContext(ub.ExpInf()), build_heavy_tailed_env(INTEGERS)),
    }


def format_regret_change(result, metric="regret"):
    average = result[metric].mean(("learner", "seed")) / result["round"]
    return f"{average.sel(round=1000):.2f} → {average[-1]:.2f}"


def draw_cell(cell, ax, horizon, seeds):
    """Draws a cell, and returns its row of the table."""
    rule = cell.rule
    rounds = [1000, *np.geomspace(100, horizon, 200).round()]
    entries = []
    for name, env, metric in (
        ("learnable", cell.learnable, "regret"),
        ("counter-example", cell.counterexample, cell.metric),
    ):
        if env is None:
            entries.append("")
            ax.plot([], [])  # So that counter-examples keep their colour.
            continue
        result = ub.simulate(rule, env, horizon=horizon, seeds=seeds, rounds=rounds, record=metric)
        label = f"{name}: {type(env.process).__name__}, in {env.process.process_class.name}"
        label = label.replace("in ALL", "outside C2") + ", realised" * (metric != "regret")
        ub.plot.regret(
            result.assign_coords(learner=[label]), metric, per_round=True, log="x", ax=ax
        )
        entries.append(format_regret_change(result, metric))
    learnable_class = (
        f"{rule.covers.name} ({rule.theorem})" if cell.learnable else "none (Theorem 6.2)"
    )
    ax.set(title=f"{cell.name}\nlearnable: {learnable_class}", ylabel="regret per round")
    ax.set_ylim(0, 1.4 * max(ax.get_ylim()[1], 1))
    ax.get_legend().set_title(None)
    return [cell.name, learnable_class, *entries]


def main():
    options = study.parse_options(__doc__, horizon=2**20, seeds=32)
    figure = plt.figure(figsize=(16, 15), layout="constrained")
    rows = figure.subfigures(2, 1, height_ratios=(3, 2))
    print("| Rewards; actions | Learnable | Instance | Counter-example |\n" + "|---" * 4 + "|")
    for row, bounded in zip(rows, (True, False), strict=True):
        for block, rewards in zip(
            row.subfigures(1, len(REWARD_CLASSES)), REWARD_CLASSES, strict=True
        ):
            block_cells = [
                cell for cell in build_cells() if (cell.bounded, cell.rewards) == (bounded, rewards)
            ]
            for cell, (ax,) in zip(
                block_cells, block.subplots(len(block_cells), squeeze=False), strict=True
            ):
                entries = draw_cell(cell, ax, options.horizon, options.seeds)
                print("|", " | ".join(entries), "|", flush=True)
    figure.suptitle(f"Table 1: the mean of {options.seeds} seeds, with its 95% interval", size=16)
    study.save_figure(figure, options.out, "table-one.png")
    for name, (rule, env) in list_slow_instances().items():
        result = ub.simulate(rule, env, horizon=options.horizon, seeds=options.seeds, rounds=[1000])
        print(f"Too slow: {name}: {format_regret_change(result)}")


if __name__ == "__main__":
    main()
