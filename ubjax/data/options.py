"""Validation of the keyword options that the table readers pass on."""

import difflib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from ubjax.data.columns import Notation
from ubjax.data.features import encode_contexts
from ubjax.data.files import read_cells


def list_options(*functions: Callable[..., Any]) -> list[str]:
    """Returns the names of the functions' parameters that have defaults."""
    return [
        name
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is not parameter.empty
    ]


COLUMN_OPTIONS = list_options(encode_contexts)
FRAME_OPTIONS = COLUMN_OPTIONS + list_options(Notation)
FILE_OPTIONS = FRAME_OPTIONS + list_options(read_cells)


def check_options(caller: str, names: Iterable[str], valid_names: list[str]) -> None:
    """Raises TypeError for the first of `names` that is not valid, with the nearest that is."""
    for name in names:
        if name not in valid_names:
            # A prefix, such as `sep`, can be too short for the similarity ratio.
            nearest = [valid for valid in valid_names if valid.startswith(name)]
            nearest += difflib.get_close_matches(name.lower(), valid_names, 1, 0)
            raise TypeError(
                f"{caller} has no option {name!r}; the nearest is {nearest[0]!r}. "
                f"Its options are {', '.join(sorted(valid_names))}"
            )
