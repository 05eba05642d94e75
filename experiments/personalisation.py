"""Shows personalisation against generalisation, by the category of the round.

    python experiments/personalisation.py [--horizon N] [--seeds N] [--out DIR]

Zipf users occur in every category at once. A share of them have a random best action, and the
others' best action depends on their features. Strategy 0 of the universal rule is
`PerContext(Exp3())`, and strategy 1 is in effect `ExpInf()`.
"""

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import study

import ubjax as ub
from ubjax.analysis.plot.style import COLOURS
from ubjax.envs import mechanisms, processes

LEARNERS = {
    "personalise": ub.PerContext(ub.Exp3()),
    "generalise": ub.ExpInf(),
    "the rule": ub.UniversalRule(),
    "its preset": ub.UniversalRule.preset(),
}
SHARES = (0.0, 0.4, 1.0)


class PartlyPersonal(mechanisms.RandomBest):
    """Users whose second feature is below `share` have a random best action."""

    share: float = 0.0

    def mean_rewards(self, instance, observation):
        personal = super().mean_rewards(instance, observation)
        common = mechanisms.Threshold().mean_rewards(None, observation)
        return jnp.where(observation.features[1] < self.share, personal, common)


def compute_regret_by_category(share, horizon, seeds):
    """The regret per round [learner, category] in the second half of the run."""
    env = ub.envs.Contextual(processes.Zipf(1.2, dimension=2), PartlyPersonal(share=share))
    rounds = np.arange(horizon // 2, horizon + 1)
    result = ub.simulate(
        LEARNERS, env, horizon=horizon, seeds=seeds, rounds=rounds, record="category"
    )
    regret = result["regret"].astype(float).diff("round")
    # Every learner observes the same contexts, so the rule's categories are those of all.
    category = result["category"].sel(learner="the rule", drop=True).isel(round=slice(1, None))
    return regret.groupby(category.astype(int)).mean()


def main():
    options = study.parse_options(__doc__, horizon=200_000, seeds=32)
    figure, axes = plt.subplots(
        1, len(SHARES), figsize=(13, 4.5), sharey=True, layout="constrained"
    )
    for ax, share in zip(axes, SHARES, strict=True):
        table = (
            compute_regret_by_category(share, options.horizon, options.seeds)
            .transpose("category", "learner")
            .to_pandas()
        )
        title = f"{share:.0%} of users have a random best action"
        table.plot(
            ax=ax,
            title=title,
            style=["o-", "s-", "^--", "v:"],
            color=COLOURS,
            legend=False,
            ylim=(0, 0.36),
        )
        ax.set(xlabel="category p: visits $4^p$ to $4^{p+1} - 1$", ylabel="regret per round")
        print(f"{title}\n{table.round(3).to_string()}\n")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    study.save_figure(figure, options.out, "personalisation.png")


if __name__ == "__main__":
    main()
