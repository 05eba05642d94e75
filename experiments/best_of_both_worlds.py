"""Arbe-Gap on stochastic rewards, and on the same rewards flipped after a fifth of the horizon.

    python experiments/best_of_both_worlds.py [--horizon N] [--seeds N] [--out DIR]

`Committed` is Arbe-Gap without the check that would make it fall back to Arbe.
"""

import matplotlib.pyplot as plt
import study

import ubjax as ub

DIAGNOSTICS = ["phase", "active", "rho", "candidate", "gap"]


def build_problems():
    axis_arms = ub.envs.LinearArms([[1, 0], [0, 1], [-1, 0], [0, -1]], [0, 0.8])
    parities = ub.envs.NestedPolicies(16, gap=0.4, best=11, second=0.3)
    return {
        "GeometricHedge": (ub.nests.by_dimension([1, 2]), axis_arms),
        "Exp4": (ub.nests.by_prefix(parities.experts, [4, 8, 16]), parities),
    }


def print_summary(title, result):
    regret = result["hindsight_regret"].mean("seed")
    print(title, regret.isel(round=[99, 499, 999]).to_pandas().round().to_string(), sep="\n")
    run = result.sel(learner="ArbeGap")
    for name, is_in_phase in (("exploits", run["phase"] == 1), ("falls back", run["phase"] == 2)):
        rounds = is_in_phase.idxmax("round").where(is_in_phase.any("round")).to_series().dropna()
        print(f"ArbeGap {name} in {len(rounds)} seeds; median round {rounds.median():,.0f}")


def main():
    options = study.parse_options(__doc__, horizon=1_000_000, seeds=32)
    size = {"horizon": options.horizon, "seeds": options.seeds}
    flip_round = options.horizon // 5
    figure, rows = plt.subplots(2, 2, figsize=(12, 8), layout="constrained")
    for (left, right), (base, (nest, env)) in zip(rows, build_problems().items(), strict=True):
        selectors = {"ArbeGap": ub.ArbeGap(nest), "Arbe": ub.Arbe(nest)}
        committed = {"Committed": ub.ArbeGap(nest, check_factor=1e9)}
        for ax, title, learners, variant in (
            (left, "stochastic", selectors, env),
            (
                right,
                f"flipped after {flip_round:,}",
                selectors | committed,
                ub.envs.Flipped(env, flip_round),
            ),
        ):
            record = ["hindsight_regret", *DIAGNOSTICS]
            result = ub.simulate(learners, variant, **size, record=record, rounds=1000)
            ub.plot.regret(result, "hindsight_regret", ax=ax).set(title=f"{base}, {title}")
            print_summary(f"{base}, {title}", result)
    study.save_figure(figure, options.out, "best-of-both-worlds.png")
    study.save_figure(ub.plot.timeline(result)[0].figure, options.out, "timeline.png")


if __name__ == "__main__":
    main()
