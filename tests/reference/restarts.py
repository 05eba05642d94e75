"""EXPINF and the full-feedback rule of Blanchard, Hanneke and Jaillet, with our readings.

`expert(index, context)` returns an action. `act` returns the decision's fields by name, and a
function that applies its feedback to the period of the decision, whatever the delay.
"""

import collections
import itertools
import math

import numpy as np

from tests.reference.classic import Exp3, Sampler
from tests.reference.feedback_queue import FeedbackQueue


def get_period(t):
    """Period i = 1, 2, ... lasts i^3 rounds."""
    ends = itertools.accumulate(i**3 for i in itertools.count(1))
    return next(i for i, end in enumerate(ends, 1) if t <= end)


class ExpInf:
    def __init__(self, expert, expert_count=math.inf, reward_range=(0, 1), scale=1.0):
        self.expert = expert
        self.expert_count = expert_count
        self.reward_range = reward_range
        self.scale = scale
        self.t = 0
        self.exp3ix = {}  # by period

    def get_clipping_range(self, i):
        low, high = self.reward_range
        distance = self.scale * math.sqrt(i)
        if math.isfinite(low):
            return low, high if math.isfinite(high) else low + distance
        return (high - distance, high) if math.isfinite(high) else (-distance, distance)

    def act(self, x, sampler):
        self.t += 1
        i = get_period(self.t)
        exp3ix = self.exp3ix.setdefault(i, Exp3(min(i, self.expert_count), exploration=0.5))
        probabilities, learn = exp3ix.start_round()
        index = sampler.sample(probabilities)
        decision = {"period": i, "expert": index, "action": self.expert(index, x)}
        return decision, lambda r: learn(index, np.interp(r, self.get_clipping_range(i), (0, 1)))


class PerContext:
    def __init__(self, create_rule):
        self.rules = collections.defaultdict(create_rule)

    def act(self, x, sampler):
        return self.rules[x].act(x, sampler)


class FullFeedbackRule:
    def __init__(self, expert, compute_loss):
        self.expert = expert
        self.compute_loss = compute_loss
        self.labels = {}  # by context
        self.hedge_rounds = 0
        self.losses = {}  # by period

    def act(self, x, sampler):
        if x in self.labels:
            decision = {"period": get_period(self.hedge_rounds), "remembered": 1}
            return decision | {"action": self.labels[x]}, lambda label: None
        self.hedge_rounds += 1
        i = get_period(self.hedge_rounds)
        n = self.hedge_rounds - sum(j**3 for j in range(i))
        losses = self.losses.setdefault(i, [0.0] * i)
        weights = np.exp(-math.sqrt(8 * math.log(i) / n) * (np.array(losses) - min(losses)))
        action = self.expert(sampler.sample(weights / weights.sum()), x)

        def learn(label):
            self.labels[x] = label
            for index in range(i):
                losses[index] += self.compute_loss(self.expert(index, x), label)

        return {"period": i, "remembered": 0, "action": action}, learn


def run_rule(rule, contexts, get_feedback, *, delay=0, margin=0.0):
    """Returns the decisions by field, and the uniforms. In `get_feedback(t, action)`, t >= 0."""
    sampler = Sampler(1, margin)
    queue = FeedbackQueue(delay)
    decisions, uniforms = [], []
    for t, x in enumerate(contexts):
        decision, learn = rule.act(x, sampler)
        queue.submit(learn, get_feedback(t, decision["action"]))
        decisions.append(decision)
        uniforms.append(sampler.uniform)
    columns = {name: np.array([row[name] for row in decisions]) for name in decisions[0]}
    return columns, np.array(uniforms)
