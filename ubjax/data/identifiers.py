"""Recognises columns whose integers are identifiers or codes, not quantities."""

import functools
import re
from collections.abc import Hashable

import numpy as np

_MIN_COUNTER_LENGTH = 17
_ENTITY = (
    "(account|agent|article|branch|campaign|case|client|company|cust|customer|device|doc|employee"
    "|emp|event|group|invoice|item|loan|member|movie|object|order|passenger|patient|person|player"
    "|policy|prod|product|record|region|respondent|row|sample|school|seller|serial|session|shop"
    "|site|station|store|student|subject|team|ticket|transaction|user|vendor|visitor)"
)
_NUMBER = "(index|idx|key|no|nr|nbr|num|number|#)"
# These match a name's words, in lower case and joined by spaces.
_IDENTIFIER_NAME = re.compile(rf"(.* )?(id|uid|uuid|guid|{_ENTITY} ?(id|{_NUMBER}))|id .*")
_CODE_NAME = re.compile(
    r"(?!.*\b(of|per)\b)(.* )?((zip|post|postal|pin|bar|area)?code|(zip|post|postal) ?cd|zip|postal"
    r"|plz|cep|fips|zcta|sku|isbn|ean|upc|naics|phone)|code (postal|insee)|post(leitzahl|nummer)"
)
_ROW_INDEX_NAME = re.compile(rf"row|level|(.* )?{_NUMBER}|.*id")


def has_identifier_name(name: Hashable) -> bool:
    """True for `store_id` and `customerID`; False for `paid`, `grid` and `idle_time`."""
    return bool(_IDENTIFIER_NAME.fullmatch(_normalise_name(str(name))))


def has_code_name(name: Hashable) -> bool:
    """True for `zip` and `Postal Code`; False for `lines_of_code` and `zip_population`."""
    return bool(_CODE_NAME.fullmatch(_normalise_name(str(name))))


def is_row_index(name: Hashable, values: np.ndarray) -> bool:
    """Whether `values` number the rows, which leaks the label in a table sorted by it."""
    is_long = len(values) >= _MIN_COUNTER_LENGTH
    if (
        is_long
        and values[0] in (0, 1)
        and values[1] == values[0] + 1
        and np.all(np.diff(values) == 1)
    ):
        return True
    if not _ROW_INDEX_NAME.fullmatch(_normalise_name(str(name))) or np.any(values % 1):
        return False
    if re.fullmatch(r"(?i)index|idx|row|level_\d|no\.?|#", str(name)):
        return len(np.unique(values)) == len(values)
    # The name could be a quantity's, such as `price_index` or `paid`, so the values decide.
    return is_long and bool(np.all(np.diff(np.sort(values)) == 1))


@functools.lru_cache(maxsize=1)  # A column's tests are consecutive.
def _normalise_name(name: str) -> str:
    """`customerID_2` becomes `customer id`."""
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|#", separated)).lower()
