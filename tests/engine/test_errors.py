"""Mistakes in a learner that JAX does not report, or reports without their cause."""

import jax
import jax.numpy as jnp
import pytest

import ubjax as ub
from ubjax.testing import check_learner

ARMS = ub.envs.Bernoulli([0.2, 0.5, 0.7])
NAN_MESSAGE = r"round 5: the action comes from an argmax .* NaN.*jnp\.where"


class Scoring(ub.Learner):
    """Plays `choose(scores, round)`. The score of action 1 is NaN in round 5 only."""

    choose: object = ub.static()
    noise = None

    def init(self, key):
        return None

    def act(self, state, observation, noise):
        scores = jnp.array([0.0, jnp.where(observation.round == 5, jnp.nan, 0.5), 1.0])
        return state, ub.Decision(action=self.choose(scores, observation.round))

    def update(self, state, observation, decision, reward):
        return state


def choose_greedily(scores, round):
    return jnp.argmax(scores)


@pytest.mark.parametrize("backend", ["llvm", "xla"])
def test_an_argmax_over_a_nan_names_the_round_and_the_remedy(backend):
    with pytest.raises(ub.SimulationError, match=NAN_MESSAGE):
        ub.simulate(Scoring(choose_greedily), ARMS, horizon=9, seeds=4, backend=backend)


def test_check_learner_rejects_an_argmax_over_a_nan():
    with pytest.raises(ub.SimulationError, match=NAN_MESSAGE):
        check_learner(Scoring(choose_greedily), ARMS)


def test_a_nan_score_is_found_inside_a_built_in_wrapper():
    env = ub.envs.Contextual(ub.envs.processes.FiniteSupport(1), ub.envs.mechanisms.RandomBest(3))
    with pytest.raises(ub.SimulationError, match=NAN_MESSAGE):
        ub.simulate(ub.PerContext(Scoring(choose_greedily)), env, horizon=9, seeds=1)


def test_an_argmax_whose_result_is_discarded_is_accepted():
    learner = Scoring(lambda scores, round: jnp.where(round <= 5, 0, jnp.argmax(scores)))
    result = ub.simulate(learner, ARMS, horizon=7, seeds=1, record="action")
    assert result.action.values.ravel().tolist() == [0, 0, 0, 0, 0, 2, 2]


def test_a_built_in_learner_and_a_copy_report_the_same_overflow():
    class Copy(ub.GaussianThompson):
        pass

    env = ub.envs.Gaussian([0.0], noise=1e30)
    messages = set()
    for learner in (ub.GaussianThompson(), Copy()):
        with pytest.raises(ub.SimulationError) as raised:
            ub.simulate({"learner": learner}, env, horizon=2, seeds=1)
        messages.add(str(raised.value))
    assert len(messages) == 1


class Initializing(ub.Uniform):
    """Its initial state is `make_state(self)`."""

    make_state: object = ub.static()
    rate: float = 0.5
    width: int = 4
    scale: float = 2.0

    def init(self, key):
        return self.make_state(self)


def get_notes(make_state):
    with pytest.raises((TypeError, IndexError)) as raised:
        ub.simulate(Initializing(make_state), ARMS, horizon=1)
    return " ".join(getattr(raised.value, "__notes__", ()))


@pytest.mark.parametrize(
    ("field", "make_state"),
    [
        ("width", lambda learner: learner.rate * jnp.zeros(learner.width)),
        ("width", lambda learner: jnp.zeros(9)[: learner.width]),
        ("rate", lambda learner: 1.0 if learner.rate > 0 else 0.0),
        ("scale", lambda learner: float(learner.scale)),
    ],
)
def test_a_traced_field_that_is_used_as_a_python_value_is_named(field, make_state):
    notes = get_notes(make_state)
    assert f"Initializing.{field} is traced" in notes
    assert "ubjax.static()" in notes


@pytest.mark.parametrize(
    "make_state",
    [
        lambda learner: 1.0 if jax.random.uniform(jax.random.key(0)) < learner.rate else 0.0,
        lambda learner: jnp.zeros(jnp.ones(2, int).sum()),
        lambda learner: learner.rate + "tracer",
        lambda learner: jnp.trace(),
    ],
    ids=["branch on a draw", "computed shape", "wrong operand", "missing argument"],
)
def test_an_unrelated_error_gets_no_advice_about_static(make_state):
    assert "static" not in get_notes(make_state)
