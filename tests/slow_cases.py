"""Marks most cases of a parametrised test as slow, where each case compiles its own program."""

import pytest


def mark_slow_except(cases, *default_ids):
    """Converts a dict of cases by id to pytest parameters. Only `default_ids` run by default.

    A case that is a plain tuple supplies several arguments.
    """
    assert set(default_ids) <= cases.keys()
    return [
        pytest.param(
            *(case if type(case) is tuple else [case]),
            id=case_id,
            marks=() if case_id in default_ids else pytest.mark.slow,
        )
        for case_id, case in cases.items()
    ]


def mark_slow_names_except(names, *default_names):
    """As `mark_slow_except`, for a test whose argument is the case's name."""
    return mark_slow_except({name: name for name in names}, *default_names)
