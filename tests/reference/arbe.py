"""Exp4, Arbe and Arbe-Gap, in the model-selection paper's notation. Rewards lie in [-1, 1].

Each restart constructs a base learner from its number of links and its dropped policy. Its options
are its policies and then its links. Its policies are a prefix of the last learner's.
"""

import collections
import math

import numpy as np

ESTIMATING, EXPLOITING, FALLEN_BACK = range(3)


class Exp4:
    def __init__(self, policies, num_actions, link_count=0, dropped=None, rho=1.0, rate_factor=1.0):
        self.policies = policies
        self.rho = rho
        self.rate_factor = rate_factor
        self.link_actions = [("link", index) for index in range(link_count)]
        self.options = [n for n in range(len(policies) + link_count) if n != dropped]
        self.num_actions = num_actions + link_count
        self.log_option_count = math.log(len(self.options))
        self.complexity = math.sqrt(self.num_actions * self.log_option_count)
        self.losses = np.zeros(len(self.options))
        self.rounds = 0

    def propose(self, context, sampler):
        """Returns the sampled option, and a function learn(reward, is_observed)."""
        self.rounds += 1
        eta = self.rate_factor * math.sqrt(
            self.rho * self.log_option_count / (self.num_actions * self.rounds)
        )
        weights = np.exp(-eta * (self.losses - self.losses.min()))
        probabilities = weights / weights.sum()
        option = self.options[sampler.sample(probabilities)]
        actions = [int(policy(context)) for policy in self.policies] + self.link_actions
        plays_same_action = np.array([actions[n] == actions[option] for n in self.options])
        self.probability = probabilities[plays_same_action].sum()
        denominator = self.rho * self.probability + eta / 2

        def learn(reward, is_observed):
            self.losses += is_observed * (1 - reward) / 2 * plays_same_action / denominator

        return option, learn


class FixedOption:
    """Always proposes `option`, and declares any complexity."""

    def __init__(self, policies, option, complexity, link_count=0, dropped=None):
        self.policies = policies
        self.option = option
        self.complexity = complexity

    def propose(self, context, sampler):
        return self.option, lambda reward, is_observed: None


class Arbe:
    """`factories` construct the base learners. `events` logs the cause of each restart."""

    def __init__(self, factories, delta=0.05, regret_factor=1.0):
        self.factories = factories
        self.delta = delta
        self.regret_factor = regret_factor
        self.size = len(factories)
        self.first_active = 0
        self.t = 0
        self.events = []
        self.restart()

    def restart(self):
        self.start_balanced_epoch(
            [factory(link_count=self.size - 1 - i) for i, factory in enumerate(self.factories)]
        )

    def start_balanced_epoch(self, learners):
        self.R = np.maximum.accumulate([max(learner.complexity, 1) for learner in learners])
        weights = {i: self.R[i] ** -2 for i in range(self.first_active, len(learners))}
        rho = {i: weight / sum(weights.values()) for i, weight in weights.items()}
        self.start_epoch({i: learners[i] for i in rho}, rho)

    def start_epoch(self, learners, rho):
        self.learners = learners
        self.rho = rho
        self.C = dict.fromkeys(rho, 0.0)
        self.k = 0
        for i, learner in learners.items():
            learner.rho = rho[i]

    def act(self, context, player_sampler, learner_samplers):
        """Returns the decision's fields by name, and a function learn(reward)."""
        learners = self.learners
        options, updates = {}, {}
        for i, learner in learners.items():
            options[i], updates[i] = learner.propose(context, learner_samplers[i])
        followed = current = list(self.rho)[player_sampler.sample(list(self.rho.values()))]
        while current in learners and options[current] >= len(learners[current].policies):
            current += 1 + options[current] - len(learners[current].policies)
        policy = options[current] if current in learners else self.candidate

        def learn(reward):
            self.t += 1
            if self.learners is learners:  # There has been no restart since the decision.
                self.k += 1
                self.C[followed] += reward / self.rho[followed]
                for i, update in updates.items():
                    update(reward, i == followed)
            self.end_round(policy)

        action = self.factories[-1]().policies[policy](context)
        return {"followed": followed, "policy": policy, "action": action}, learn

    def end_round(self, policy):
        if self.eliminate_learners(self.delta, "in Arbe"):
            self.restart()

    def eliminate_learners(self, delta, event_suffix):
        """Runs the elimination test, and returns whether it eliminated a learner."""
        if self.k == 0:
            return False
        k, rho, C = self.k, self.rho, self.C
        active = range(self.first_active, self.size)
        log = 1.4 * math.log(math.log(4 * k)) + math.log(5.2 / delta)
        D = {i: 1.44 * math.sqrt(k * log / rho[i]) + 0.41 * log / rho[i] for i in active}
        for i in reversed(active):
            regret = self.R[i] * math.sqrt(k * math.log(self.t / self.delta) / rho[i])
            if any(
                C[j] > C[i] + D[i] + D[j] + self.regret_factor * regret for j in active if j > i
            ):
                quantity = "one" if i == self.first_active else "several"
                self.events.append(f"{quantity} eliminated {event_suffix}")
                self.first_active = i + 1
                return True
        return False

    def get_diagnostics(self):
        return {
            "active": [int(i >= self.first_active) for i in range(self.size)],
            "rho": [self.rho.get(i, 0.0) for i in range(self.size)],
        }


class ArbeGap(Arbe):
    """Player `size` is the copy, and player `size + 1` is the candidate."""

    def __init__(
        self,
        factories,
        candidate=0,
        width_factor=0.5,
        epoch_factor=6.0,
        sampling_factor=1.0,
        check_factor=1.0,
        **settings,
    ):
        self.c_W = width_factor
        self.c_0 = epoch_factor
        self.c_rho = sampling_factor
        self.c_V = check_factor
        self.candidate = candidate
        self.phase = ESTIMATING
        self.n = 0
        self.plays = collections.Counter()
        super().__init__(factories, **settings)

    def create_copy(self):
        return self.factories[-1](dropped=self.candidate)

    def restart(self):
        if self.phase == FALLEN_BACK:
            return super().restart()
        self.n += 1
        self.gap = 0.0
        linked = [factory(link_count=self.size - i) for i, factory in enumerate(self.factories)]
        self.start_balanced_epoch([*linked, self.create_copy()])

    def start_exploiting_epoch(self, e):
        copy = self.create_copy()
        gap = self.gap
        self.R = R = max(copy.complexity, 1)
        k_0 = math.ceil(self.c_0 * R**2 / gap**2 * math.log(2 * self.c_0 * R / (gap * self.delta)))
        self.e = e
        self.k_e = 2**e * k_0
        self.delta_e = self.delta / (e + 1) ** 2
        rho = min(0.5, self.c_rho * R**2 * math.log(self.k_e / self.delta_e) / (self.k_e * gap**2))
        self.start_epoch({self.size: copy}, {self.size: rho, self.size + 1: 1 - rho})

    def end_round(self, policy):
        self.plays[policy] += 1
        if self.phase == ESTIMATING:
            self.end_estimating_round()
        elif self.phase == EXPLOITING:
            self.end_exploiting_round()
        elif self.eliminate_learners(self.delta, "after falling back"):
            self.restart()

    def end_estimating_round(self):
        if self.eliminate_learners(self.delta / self.n**2, "while estimating"):
            return self.restart()
        if self.k > 0:
            M = self.size - 1
            k, n, delta = self.k, self.n, self.delta
            sample_count = self.rho[M] * k
            W = self.c_W * (
                self.R[M] * math.sqrt(math.log(n * k / delta) / sample_count)
                + math.log(n * max(math.log(k), 1) / delta) / sample_count
            )
            self.gap = (self.C[M] - self.C[M + 1]) / k - W
            if 2 * W <= self.gap <= self.R[M] ** 2:
                self.events.append("exploitation started")
                self.phase = EXPLOITING
                return self.start_exploiting_epoch(0)
            if self.gap >= 2 * W:
                self.events.append("gap estimate too large")
        [(most_played, plays)] = self.plays.most_common(1)
        if self.t >= 9 and most_played != self.candidate and plays > 3 * self.t / 4:
            self.events.append("new candidate")
            self.candidate = most_played
            self.restart()

    def end_exploiting_round(self):
        m = self.k
        if m == 0:
            return
        rho = self.rho[self.size]
        V = self.c_V * (
            self.R * math.sqrt(math.log(m / self.delta_e) / (rho * m))
            + math.log(max(math.log(m), 1) / self.delta_e) / (rho * m)
        )
        advantage = (self.C[self.size + 1] - self.C[self.size]) / m
        if advantage < self.gap - V or advantage > 4 * self.gap + V:
            self.events.append(f"advantage too {'small' if advantage < self.gap else 'large'}")
            self.phase = FALLEN_BACK
            self.restart()
        elif m == self.k_e:
            self.events.append("new epoch")
            self.start_exploiting_epoch(self.e + 1)

    def get_diagnostics(self):
        return super().get_diagnostics() | {
            "rho": [self.rho.get(i, 0.0) for i in range(self.size + 2)],
            "phase": self.phase,
            "candidate": self.candidate,
            "gap": max(self.gap, 0),
        }
