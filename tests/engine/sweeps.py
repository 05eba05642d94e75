"""A swept simulation that the tests of the engine and of the analysis share."""

import functools

import numpy as np

import ubjax as ub

OPTIONS = {"horizon": 200, "seeds": 8, "rounds": 4}
MARKUP_NAME = "=1+1 <script>alert(1)</script> $a_b$ | 50% & *c*"


def make_arms(second_mean):
    return ub.envs.Bernoulli([0.2, second_mean])


@functools.cache
def simulate_sweeps():
    learners = {
        "ucb": ub.UCB1(ub.Sweep([2, 0.1])),
        "other": ub.UCB1(exploration=ub.Sweep(np.array([0.1, 0.5]))),
        MARKUP_NAME: ub.Uniform(),
    }
    return ub.simulate(
        learners, make_arms(ub.Sweep([0.4, 0.9], name="high")), record="action", **OPTIONS
    )
