import itertools

import numpy as np
import pytest

from tests import kernels
from tests.reference import universal
from ubjax.learners.common import periods
from ubjax.numerics.integers import floor_log2

NEAR_POWERS_OF_TWO = [2**k + step for k in range(1, 31) for step in (-1, 0, 1)] + [2**31 - 1]


def test_floor_log2_is_exact_around_every_power_of_two():
    expected = [count.bit_length() - 1 for count in NEAR_POWERS_OF_TWO]
    assert floor_log2(np.int32(NEAR_POWERS_OF_TWO)).tolist() == expected


def test_category_is_the_floor_of_log4_of_the_visits():
    visits = [*range(1, 300), *NEAR_POWERS_OF_TWO]
    categories = periods.get_category(np.int32(visits)).tolist()
    assert categories == [universal.floor_log(count, 4) for count in visits]
    assert max(categories) == periods.CATEGORIES[-1]


@kernels.jit
def compute_period_columns(rounds, category):
    functions = periods.get_period, periods.get_period_start, periods.get_period_length
    return [function(rounds, category) for function in functions]


def list_periods(rounds, category):
    """Each round's period, with its start and its length. Padding lets calls share a kernel."""
    columns = compute_period_columns(np.resize(np.int32(rounds), 2**11), np.int32(category))
    return list(zip(*(column[: len(rounds)].tolist() for column in columns), strict=True))


def get_period_rounds(category, period):
    return range(*(universal.get_period_start(category, q) for q in (period, period + 1)))


@pytest.mark.parametrize("category", range(7))
def test_periods_tile_the_rounds(category):
    numbers = range(category * 2**category, 11 * 2**category)
    spans = {period: get_period_rounds(category, period) for period in numbers}
    expected = [(period, s.start, len(s)) for period, s in spans.items() for _ in s]
    assert list_periods(range(2**category, 2**11), category) == expected


@pytest.mark.parametrize("category", [0, 1, 7, 15])
def test_period_boundaries_are_exact_up_to_the_last_int32_round(category):
    offsets = (0, 2**category // 3, 2**category - 1)
    numbers = [k * 2**category + i for k, i in itertools.product((23, 24, 25, 30), offsets)]
    spans = [(period, get_period_rounds(category, period)) for period in numbers]
    expected = [(period, s.start, len(s)) for period, s in spans]
    assert list_periods([s[0] for _, s in spans], category) == expected
    assert list_periods([s[-1] for _, s in spans], category) == expected
