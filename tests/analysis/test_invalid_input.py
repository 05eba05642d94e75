"""An invalid argument to an analysis raises an error that names it."""

import pytest

import ubjax as ub
from ubjax.envs.processes import IID


def test_diagnose_rejects_a_process_in_place_of_its_sample():
    with pytest.raises(TypeError, match=r"pass process\.sample"):
        ub.diagnose(IID())
