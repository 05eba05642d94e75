import numpy as np
import pytest

import ubjax as ub
from tests.harness import play
from tests.learners.selection.arbe_cases import PROBLEM, FixedOption, FixedOptionIfAvailable


@pytest.mark.parametrize(
    "wrap", [lambda learner: learner, lambda learner: ub.Arbe([learner])], ids=["alone", "Arbe"]
)
def test_an_option_out_of_range_gives_an_invalid_action(wrap):
    def get_action(learner):
        bound = wrap(learner).bind(PROBLEM)
        return play(bound, np.ones((1, 3)), features=np.zeros((1, 1)))["action"].item()

    assert [get_action(FixedOption(option)) for option in (-1, 0, 2, 3, 4)] == [-1, 0, 2, -1, -1]
    assert get_action(FixedOptionIfAvailable(2)) == 2
    with pytest.raises(ub.ContractError, match=r"Option\.propose: Decision\.action must be int"):
        get_action(FixedOption(1.5))


def test_a_selector_rejects_a_learner_whose_rho_is_set():
    with pytest.raises(ValueError, match=r"Exp4 has rho=0\.5, but a selector sets its learners'"):
        ub.Arbe([ub.Exp4(rho=0.5)]).bind(ub.Problem(ub.Finite(2)))


def test_an_incomplete_subclass_is_rejected_with_its_missing_methods():
    class Incomplete(ub.BaseLearner):
        num_policies = 2

    with pytest.raises(TypeError, match=r"Incomplete .*'action_of', 'complexity', .*'propose'"):
        Incomplete()
