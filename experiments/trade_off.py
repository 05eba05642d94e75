"""The model-selection paper's Theorem 6: less regret if arm 0 is best means more if it is not.

    python experiments/trade_off.py [--horizon N] [--seeds N] [--out DIR]

Each point is a learner's regret with no hidden arm, against its regret with a random one. No
learner can lie below the curve, which is the theorem's proof carried out at this horizon.
"""

import math

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import study

import ubjax as ub
from ubjax.analysis.plot.style import COLOURS
from ubjax.envs import HiddenArm, laws

ARM_COUNT = 8
GAP = 0.2


class BiasedUCB1(ub.UCB1):
    """UCB1 with the exploration constant 2 for arm 0, and `exploration` for the other arms."""

    def act(self, state, observation, noise):
        pulls = state.pulls.astype(float)
        exploration = jnp.where(jnp.arange(ARM_COUNT) == 0, 2, self.exploration)
        bonus = jnp.sqrt(exploration * jnp.log(state.rounds + 2.0) / pulls)
        return state, ub.best(
            jnp.where(pulls > 0, state.rewards.value / pulls + bonus, jnp.inf), noise
        )


def compute_lower_bound(first_regret, horizon, divergence):
    """By Bretagnolle and Huber's inequality, averaged over the hidden arm by Jensen's."""
    pulls = first_regret / (GAP * (ARM_COUNT - 1))
    return horizon * GAP / 4 * np.exp(-pulls * divergence) - first_regret


def main():
    options = study.parse_options(__doc__, horizon=100_000, seeds=256)
    size = {"horizon": options.horizon, "seeds": options.seeds}
    arms = ub.nests.by_prefix(lambda arm, observation: arm, [1, ARM_COUNT])
    biased_learners = {
        f"{value:g}": BiasedUCB1(value) for value in (0.02, 0.1, 0.2, 0.4, 0.7, 1, 2)
    }
    selectors = {"Arbe": ub.Arbe(arms), "ArbeGap": ub.ArbeGap(arms), "D3RB": ub.D3RB(arms)}
    panels = {
        "Gaussian rewards, as in the theorem": (laws.Gaussian(), 2 * GAP**2, biased_learners),
        "rewards of -1 or 1": (laws.Signs(), -math.log(1 - 4 * GAP**2) / 2, selectors),
    }
    figure, axes = plt.subplots(
        1, 2, figsize=(12, 4.8), sharex=True, sharey=True, layout="constrained"
    )
    for ax, (title, (law, divergence, learners)) in zip(axes, panels.items(), strict=True):
        first_regret, hidden_regret = (
            ub.summarize(ub.simulate(learners, HiddenArm(ARM_COUNT, GAP, hidden, law), **size))[
                "regret"
            ]
            for hidden in (0, None)
        )
        regret_grid = np.geomspace(1, options.horizon, 400)
        ax.fill_between(
            regret_grid,
            compute_lower_bound(regret_grid, options.horizon, divergence),
            color="0.85",
            label="impossible",
        )
        label = (
            "UCB1, by its exploration of arms 1 to 7"
            if learners is biased_learners
            else "over Exp4 on 1 and 8 arms"
        )
        ax.plot(first_regret, hidden_regret, "o", color=COLOURS[0], label=label)
        for name in learners:
            ax.annotate(
                name, (first_regret[name], hidden_regret[name]), (5, 5), textcoords="offset points"
            )
        ax.set(
            title=title,
            xscale="log",
            yscale="log",
            xlim=(2, options.horizon / 2),
            ylim=(100, options.horizon / 2),
        )
        ax.set(xlabel="regret when arm 0 is best", ylabel="regret with a hidden arm")
        ax.legend(loc="upper right")
        print(
            title,
            first_regret.to_frame("no hidden arm").assign(hidden=hidden_regret).round().to_string(),
            sep="\n",
        )
    study.save_figure(figure, options.out, "trade-off.png")


if __name__ == "__main__":
    main()
