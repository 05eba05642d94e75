"""Learners and environments written as a user would, with nothing but the public names."""

import jax
import jax.numpy as jnp
import numpy as np

import ubjax as ub


def simulate_one(learner, env, horizon, *record, seeds=16):
    options = {"horizon": horizon, "seeds": seeds, "record": record, "rounds": "all"}
    return ub.simulate(learner, env, **options).isel(learner=0)


class Peak(ub.Environment):
    """Continuous actions: the reward falls with the squared distance from a hidden point."""

    problem = ub.Problem(ub.Box.unit(2), reward_range=(-2, 0))

    def init(self, key):
        return jax.random.uniform(key, (2,))

    def mean(self, peak, observation, action):
        return -jnp.sum((action - peak) ** 2)

    def best_action(self, peak, observation):
        return peak

    def reward(self, peak, observation, action, key):
        return self.mean(peak, observation, action)


class HillClimber(ub.Learner):
    step: float = 0.1

    def init(self, key):
        return jnp.asarray(self.problem.actions.low), -jnp.inf

    def act(self, state, observation, key):
        box = self.problem.actions
        point, _ = state
        trial = point + self.step * jax.random.normal(key, point.shape)
        return state, ub.Decision(action=jnp.clip(trial, jnp.array(box.low), jnp.array(box.high)))

    def update(self, state, observation, decision, reward):
        point, best_reward = state
        return jnp.where(reward > best_reward, decision.action, point), jnp.maximum(
            reward, best_reward
        )


def test_continuous_actions():
    result = simulate_one(HillClimber(), Peak(), 500, "action")
    assert result.action.shape == (16, 500, 2)
    np.testing.assert_allclose(result.regret, -result.reward, rtol=1e-5)
    assert (np.diff(result.regret).min(1) < 0.03**2).all()


class Needle(ub.Environment):
    """Countably many actions, of which one has reward 1."""

    index: int
    problem = ub.Problem(ub.Countable())

    def mean(self, state, observation, action):
        return (action == self.index).astype(float)

    def best_action(self, state, observation):
        return self.index

    def reward(self, state, observation, action, key):
        return self.mean(state, observation, action)


class LinearSearch(ub.Learner[int]):
    def init(self, key):
        return 0

    def act(self, index, observation, key):
        return index, ub.Decision(action=index, probability=1.0)

    def update(self, index, observation, decision, reward):
        return index + (reward == 0)


def test_countable_actions():
    regret = simulate_one(LinearSearch(), Needle(40), 100).regret
    assert (regret == np.minimum(regret["round"], 40)).all()


class RotatingMask(ub.Environment):
    """Action masks: action t mod 3 is unavailable in round t."""

    problem = ub.Problem(ub.Finite(3), masked=True)

    def observe(self, state, round, key):
        return state, ub.Observation(round=round, mask=jnp.arange(3) != round % 3)

    def mean_rewards(self, state, observation):
        return jnp.array([0.0, 0.25, 1.0])

    def reward(self, state, observation, action, key):
        return jax.random.bernoulli(key, self.mean(state, observation, action))


def test_action_masks_apply_to_the_learner_and_to_regret():
    result = simulate_one(ub.Exp3(), RotatingMask(), 90, "action")
    masked_action = result["round"].values % 3
    means = np.array([0, 0.25, 1])
    assert (result.action != masked_action).all()
    gaps = np.where(masked_action == 2, 0.25, 1) - means[result.action]
    np.testing.assert_array_equal(result.regret, gaps.cumsum(1))


class RandomItems(ub.Environment):
    """Per-action features: five new items each round, each with mean weights . item."""

    weights: jax.Array
    problem = ub.Problem(ub.Finite(5), reward_range=(-2, 2), action_features=ub.Box.unit(2))
    context_noise = ub.Uniforms(5, 2)

    def observe(self, state, round, items):
        return state, ub.Observation(round=round, action_features=items)

    def mean_rewards(self, state, observation):
        return observation.action_features @ self.weights

    def reward(self, state, observation, action, key):
        return self.mean(state, observation, action)


class LeastSquares(ub.Learner):
    noise = ub.Uniforms()

    def init(self, key):
        size = self.problem.action_features.dimension
        return 1e-3 * jnp.eye(size), jnp.zeros(size)

    def act(self, state, observation, uniform):
        return state, ub.best(observation.action_features @ jnp.linalg.solve(*state), uniform)

    def update(self, state, observation, decision, reward):
        item = observation.action_features[decision.action]
        return state[0] + jnp.outer(item, item), state[1] + reward * item


def test_per_action_features():
    regret = simulate_one(LeastSquares(), RandomItems(np.array([1.0, -1.0])), 200).regret
    assert regret.sel(round=20).mean() > 0.1
    assert (regret.sel(round=200) - regret.sel(round=20) < 0.01).all()


class Delayed(ub.Learner):
    """Delayed feedback: passes each reward to `learner` only `delay` rounds later."""

    learner: ub.Learner
    delay: int = ub.static()

    def bind(self, problem):
        return super().bind(problem).replace(learner=self.learner.bind(problem))

    @property
    def noise(self):
        return self.learner.noise

    def init(self, key):
        state = self.learner.init(key)
        features = jnp.zeros(self.problem.features.dimension)
        placeholder = ub.Observation(round=jnp.int32(0), features=features, context_id=jnp.int32(0))
        _, decision = self.learner.act(state, placeholder, ub.draw(self.noise, key))
        return state, [(placeholder, decision, 0.0)] * self.delay

    def act(self, state, observation, noise):
        inner, decision = self.learner.act(state[0], observation, noise)
        return (inner, state[1]), decision

    def update(self, state, observation, decision, reward):
        inner, (due, *queue) = state
        inner = jax.lax.cond(due[0].round > 0, self.learner.update, lambda s, *_: s, inner, *due)
        return inner, [*queue, (observation, decision, reward)]


def test_delayed_feedback_reaches_the_context_of_its_decision():
    # In context i, action i is the best. Contexts alternate, and the delay is odd.
    contexts = np.arange(60) % 2
    env = ub.envs.Scripted(contexts[:, None], np.eye(2)[contexts])
    result = simulate_one(Delayed(ub.PerContext(LinearSearch()), delay=1), env, 60, "action")
    assert (result.action == [0, 0, *contexts[2:]]).all()


def test_delayed_feedback_arrives_after_exactly_its_delay():
    env = ub.envs.Scripted(np.zeros((20, 1)), np.full((20, 3), 0.5))
    state, _ = ub.final_states(Delayed(ub.UCB1(), delay=3), env, horizon=20, seeds=4)
    assert (state.pulls.sum(1) == 20 - 3).all()


class Selector(ub.Learner):
    """A meta-learner: `selector` picks which of `learners` acts, and only that one learns."""

    learners: tuple[ub.Learner, ...]
    selector: ub.Learner = ub.Exp3()

    def bind(self, problem):
        selector = self.selector.bind(ub.Problem(ub.Finite(len(self.learners))))
        learners = tuple(learner.bind(problem) for learner in self.learners)
        return super().bind(problem).replace(selector=selector, learners=learners)

    @property
    def noise(self):
        return [child.noise for child in (self.selector, *self.learners)]

    def init(self, key):
        children = self.selector, *self.learners
        return [child.init(jax.random.fold_in(key, index)) for index, child in enumerate(children)]

    def act(self, states, observation, noise):
        children = zip((self.selector, *self.learners), states, noise, strict=True)
        states, memo = zip(
            *(child.act(state, observation, draws) for child, state, draws in children), strict=True
        )
        action = jnp.stack([child_decision.action for child_decision in memo[1:]])[memo[0].action]
        return list(states), ub.Decision(action=action, memo=memo)

    def update(self, states, observation, decision, reward):
        children = zip((self.selector, *self.learners), states, decision.memo, strict=True)
        updated = [
            child.update(state, observation, child_decision, reward)
            for child, state, child_decision in children
        ]
        for index in range(1, len(updated)):
            is_chosen = decision.memo[0].action == index - 1
            updated[index] = ub.select(is_chosen, updated[index], states[index])
        return updated

    def diagnostics(self, states, decision):
        return {"chosen": decision.memo[0].action, "losses": states[0].losses.value}


def test_a_meta_learner_finds_its_better_child_and_reports_it_in_its_diagnostics():
    learner = Selector((ub.Uniform(), ub.UCB1()))
    env = ub.envs.Bernoulli([0, 0, 0, 1])
    result = simulate_one(learner, env, 1000, "chosen", "losses")
    assert result.chosen.sel(round=slice(900, None)).mean() > 0.9
    assert result.losses.dims == ("seed", "round", "losses_0")
    assert (result.losses[:, -1, 0] > result.losses[:, -1, 1]).all()


class RepeatPenalty(ub.Environment[int]):
    """An adaptive adversary: the action of the previous round has reward 0."""

    problem = ub.Problem(ub.Finite(2))

    def init(self, key):
        return 1

    def mean_rewards(self, last_action, observation):
        return (jnp.arange(2) != last_action).astype(float)

    def reward(self, last_action, observation, action, key):
        return self.mean(last_action, observation, action)

    def update(self, last_action, observation, action, reward):
        return action


def test_an_adaptive_adversary_is_scored_on_its_state_before_the_action():
    result = simulate_one(ub.Uniform(), RepeatPenalty(), 50, "action")
    repeats = np.diff(result.action, prepend=1) == 0
    np.testing.assert_array_equal(result.regret, repeats.cumsum(1))
