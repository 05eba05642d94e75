"""Regret against the size of the true model, for the selectors and for each base learner alone.

    python experiments/model_size.py [--horizon N] [--seeds N] [--out DIR]

A base learner that is too small has linear regret, and one that is too large learns slowly.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import study

import ubjax as ub
from ubjax.analysis.plot.style import COLOURS

SIZES = (4, 16, 64)
DIMENSIONS = (2, 4, 8)


def build_policy_study():
    """The best policy is the last of a class."""
    envs = {size: ub.envs.NestedPolicies(SIZES[-1], gap=0.4, best=size - 1) for size in SIZES}
    return "policies", ub.nests.by_prefix(ub.envs.NestedPolicies.experts, SIZES), envs


def build_linear_study():
    """Only the last coordinate of a model counts. Each axis is an action, in both directions."""
    axes = np.eye(DIMENSIONS[-1])
    envs = {d: ub.envs.LinearArms(np.vstack([axes, -axes]), 0.8 * axes[d - 1]) for d in DIMENSIONS}
    return "dimensions", ub.nests.by_dimension(DIMENSIONS), envs


def main():
    options = study.parse_options(__doc__, horizon=300_000, seeds=32)
    figure, axes = plt.subplots(1, 2, figsize=(12, 4.8), layout="constrained")
    for ax, (unit, nest, envs) in zip(
        axes, (build_policy_study(), build_linear_study()), strict=True
    ):
        base_learners = {
            f"{size} {unit} alone": learner for size, learner in zip(envs, nest, strict=True)
        }
        learners = base_learners | {
            "Arbe": ub.Arbe(nest),
            "Corral": ub.Corral(nest),
            "D3RB": ub.D3RB(nest),
        }
        run_size = {"horizon": options.horizon, "seeds": options.seeds}
        tables = pd.concat(
            {key: ub.summarize(ub.simulate(learners, env, **run_size)) for key, env in envs.items()}
        )
        regret, high = (tables[column].unstack()[list(learners)] for column in ("regret", "high"))
        regret.plot.bar(ax=ax, yerr=high - regret, logy=True, rot=0, color=COLOURS, width=0.85)
        ax.set(
            xlabel=f"{unit} of the true model", ylabel=f"regret after {options.horizon:,} rounds"
        )
        ax.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
        print(regret.round().astype(int).T.to_string(), "\n")
    study.save_figure(figure, options.out, "model-size.png")


if __name__ == "__main__":
    main()
