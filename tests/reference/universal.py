"""Algorithms 1 to 5 of Blanchard, Hanneke and Jaillet, in the paper's notation.

Nothing is ever reset or overwritten: each learner and estimate has its own dictionary entry.
"""

import collections
import functools
import itertools
import math

import ubjax as ub
from tests.reference import dense
from tests.reference.classic import Exp3


def floor_log(value, base):
    return next(power for power in itertools.count() if base ** (power + 1) > value)


def get_period_start(p, q):
    """T_p^q."""
    k, i = divmod(q, 2**p)
    return 2**k + i * 2 ** (k - p)


def get_period(p, t):
    """The q with T_p^q <= t < T_p^(q+1)."""
    k = floor_log(t, 2)
    return k * 2**p + (t - 2**k) // 2 ** (k - p)


def evaluate_dense_policy(index, x, num_actions):
    """Policy `index`, from 0, of the dense family on the unit cube."""
    return dense.evaluate_policy(index, x, ub.Finite(num_actions), ub.Box.unit(len(x)))


class UniversalRule:
    """Call `act` and then `end_round` each round. `act` returns the function learn(reward)."""

    def __init__(
        self,
        num_actions,
        policies=(),
        warmup_exponent=32,
        penalty=10.0,
        exploration_exponent=0.25,
        num_policies=lambda log2_round: max(log2_round, 1),
    ):
        self.num_actions = num_actions
        self.policies = policies
        self.w = warmup_exponent
        self.penalty = penalty
        self.exploration_exponent = exploration_exponent
        self.num_policies = num_policies
        self.t = 0
        self.visits = collections.Counter()  # by context
        self.purposes = {}  # (p, q, context): the purpose, and p_t' of the first occurrence
        self.exp3 = {}  # by (p, q, context)
        self.exp3ix = {}  # by (p, q)
        self.estimates = collections.defaultdict(float)  # by (p, q, l)
        self.strategies = {(p, self.w * p * 2**p): 0 for p in range(16)}  # by (p, q)
        self.selections = []  # (p, the strategy) for each selection by Algorithm 4

    def get_policy_count(self, t):
        """The paper's k."""
        count = self.num_policies
        return count(floor_log(t, 2)) if callable(count) else count

    def get_net(self, p):
        """Returns the actions that strategy 0 chooses among."""
        return range(self.num_actions)

    def evaluate_policy(self, index, x):
        if index < len(self.policies):
            return int(self.policies[index](x))
        return evaluate_dense_policy(index - len(self.policies), x, self.num_actions)

    def act(self, x, purpose_sampler, choice_sampler):
        """Algorithm 5. Returns the decision's fields by name, and a function learn(reward)."""
        self.t += 1
        self.visits[x] += 1
        p = floor_log(self.visits[x], 4)
        if self.t < 2 ** (self.w * p):
            q, purpose, strategy = -1, -1, 0
            action, learn = self.run_strategy_0(p, q, x, choice_sampler)
        else:
            q = get_period(p, self.t)
            purpose, strategy = self.assign_purpose(p, q, x, purpose_sampler), self.strategies[p, q]
            exploit = (self.run_strategy_0, self.run_strategy_1)[strategy]
            action, learn = (self.explore_0, self.explore_1, exploit)[purpose](
                p, q, x, choice_sampler
            )
        decision = {"action": action, "category": p, "period": q}
        return decision | {"purpose": purpose, "strategy": strategy}, learn

    def end_round(self):
        for p in range(floor_log(self.t, 2) // self.w + 1):
            q = get_period(p, self.t)
            if self.t == get_period_start(p, q + 1) - 1:
                self.select_strategy(p, q)

    def assign_purpose(self, p, q, x, sampler):
        """Algorithm 1."""
        if (p, q, x) not in self.purposes:
            p_t = 1 / (2 * self.t**self.exploration_exponent)
            self.purposes[p, q, x] = sampler.sample([p_t, p_t, 1 - 2 * p_t]), p_t
        return self.purposes[p, q, x][0]

    def explore_0(self, p, q, x, sampler):
        """Algorithm 2."""
        action, update_exp3 = self.run_strategy_0(p, q, x, sampler)

        def learn(reward):
            update_exp3(reward)
            self.estimates[p, q, 0] += reward / self.purposes[p, q, x][1]

        return action, learn

    def explore_1(self, p, q, x, sampler):
        """Algorithm 3."""
        k = self.get_policy_count(self.t)
        index = sampler.sample([1 / k] * k)

        def learn(reward):
            self.estimates[p, q, 1 + index] += k * reward / self.purposes[p, q, x][1]

        return self.evaluate_policy(index, x), learn

    def select_strategy(self, p, q):
        """Algorithm 4."""
        if (p, q + 1) in self.strategies:
            return
        size = len(self.get_net(p))
        eta = self.penalty * math.sqrt(size * math.log(size)) / 2 ** (p / 4)
        start, end = get_period_start(p, q), get_period_start(p, q + 1)
        best_policy = max(
            self.estimates[p, q, 1 + index] for index in range(self.get_policy_count(start))
        )
        if self.estimates[p, q, 0] - eta * (end - start) >= best_policy:
            for later in range(q + 1, q + max(p * 2**p, 1) + 1):
                self.strategies[p, later] = 0
        else:
            self.strategies[p, q + 1] = 1
        self.selections.append((p, self.strategies[p, q + 1]))

    def run_strategy_0(self, p, q, x, sampler):
        """Strategy 0."""
        net = self.get_net(p)
        probabilities, learn = self.exp3.setdefault((p, q, x), Exp3(len(net))).start_round()
        index = sampler.sample(probabilities)
        return net[index], lambda reward: learn(index, reward)

    def run_strategy_1(self, p, q, x, sampler):
        """Strategy 1."""
        if (p, q) not in self.exp3ix:
            self.exp3ix[p, q] = Exp3(self.get_policy_count(get_period_start(p, q)), exploration=0.5)
        probabilities, learn = self.exp3ix[p, q].start_round()
        index = sampler.sample(probabilities)
        return self.evaluate_policy(index, x), lambda reward: learn(index, reward)


@functools.cache
def find_finest_net(box, budget):
    """Returns the finest 2^-i-net with |N| ln |N| <= budget. The coarsest, a point, qualifies."""
    nets = (dense.build_net(box, level) for level in itertools.count(1))
    return list(itertools.takewhile(lambda net: len(net) * math.log(len(net)) <= budget, nets))[-1]


class UniversalRuleOnNets(UniversalRule):
    """The proof of Theorem 7.6."""

    def __init__(self, box, net_budget=1, **settings):
        super().__init__(None, **settings)
        self.box = box
        self.budget = net_budget

    def get_net(self, p):
        return find_finest_net(self.box, self.budget * 2 ** (p / 4))

    def evaluate_policy(self, index, x):
        if index < len(self.policies):
            return self.policies[index](x)
        return dense.evaluate_policy(index - len(self.policies), x, self.box, ub.Box.unit(len(x)))
