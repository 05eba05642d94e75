"""Checks that each distinct cell of a text column of labels names a different single action."""

import re
import unicodedata
from collections import defaultdict

import numpy as np

from ubjax.data.column import Column
from ubjax.data.notation import CellError, ColumnParser
from ubjax.data.numerals import NUMERAL, SPACES

_BOOLEANS = ("y", "yes", "n", "no", "t", "true", "f", "false")
_MIN_ALPHABET_SIZE = 5  # With so many letters in both cases, the case is deliberate.
_SAMPLE_VALUES = 10_000
_MIN_STANDALONE_FRACTION = 0.9  # of the parts of joined labels, if their positions prove nothing
# An integer, in Western or Indian digit groups or none, with an optional decimal comma.
_SINGLE_NUMBER = r"(\d+|\d{1,3}([, ]\d{3})+|\d\d?(,\d\d)+,\d{3})(,\d+)?"
# Python, JSON, NumPy, PostgreSQL and R. An interval such as (0, 10] does not match.
_COLLECTION = r"(?s)\[.*\]|\{.*\}|c?\([^()]*\)"
_LEADING_ZERO = re.compile("0[0-9]")
_SPACE_RUN = re.compile(f"[{SPACES}]+")


def normalise_string(text: str) -> str:
    """Returns `text` in Unicode NFC, with each run of spaces of any kind as one plain space."""
    if text.isascii() and "  " not in text:
        return text
    return _SPACE_RUN.sub(" ", unicodedata.normalize("NFC", text))


def parse_labels(distinct: Column, parser: ColumnParser) -> np.ndarray:
    """Returns the label for each cell of `distinct`, which is in descending order of frequency.

    Raises:
        CellError: if some are lists of labels, or differ only in case or in a final period.
    """
    has_decimal_comma = parser.has_semicolons or parser.notation.get_decimal() == ","
    labels = distinct.list_cells()
    _check_single_labels(labels, has_decimal_comma)
    # Numbers such as 007 are names.
    if not any(map(_LEADING_ZERO.match, labels)) and (
        numbers := _parse_numeric_labels(distinct, parser)
    ):
        return numbers.convert_to_numpy()
    return np.array(_unify_spellings(list(map(normalise_string, labels))), object)


def _parse_numeric_labels(distinct: Column, parser: ColumnParser) -> Column | None:
    """Returns the labels as numbers or booleans, unless they are names: 5%, or 1.1 beside 1.10."""
    try:
        values, _ = parser.parse(distinct, units=False)
    except CellError:
        return None
    if values.is_text or values.find_missing().any():
        return None
    has_fractions = np.any(np.floor(values.numbers) < values.numbers)
    is_merged = has_fractions and len(np.unique(values.numbers)) < values.row_count
    return None if is_merged else values


def _unify_spellings(labels: list[str]) -> list[str]:
    """Returns yes/no labels in their most frequent spelling, and other labels unchanged."""
    keys = {label: unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in labels}
    if all(key in _BOOLEANS for key in keys.values()):
        label_by_initial = {label[0].lower(): label for label in reversed(labels)}
        return [label_by_initial[label[0].lower()] for label in labels]
    label_by_key = {key: label for label, key in reversed(keys.items())}
    variants = [label for label, key in keys.items() if label_by_key[key] != label]
    if sum(len(label) == 1 for label in variants) >= _MIN_ALPHABET_SIZE:
        variants = [label for label in variants if len(label) > 1]
    if variants:
        raise CellError(
            np.array([label == variants[0] for label in labels]),
            f"is nearly {label_by_key[keys[variants[0]]]!r}: use one spelling, or name the column "
            "in text if they differ",
        )
    return labels


def _check_single_labels(labels: list[str], has_decimal_comma: bool) -> None:
    """Raises `CellError` if cells hold lists of labels, each of which would become an action."""
    distinct = labels[:_SAMPLE_VALUES]
    lists = _find_integer_lists(distinct)
    if not lists and not (has_decimal_comma and all(re.fullmatch(NUMERAL, x) for x in labels)):
        lists = (
            _find_collections(distinct)
            or _find_joined_labels(distinct)
            or _find_word_lists(distinct)
        )
    if invalid_labels := set(lists):
        raise CellError(
            np.array([label in invalid_labels for label in labels]),
            "is a list of labels: make one column of 0 or 1 per label (Series.str.get_dummies) and "
            "pass these as rewards, or name the column in text if each list is one action",
        )


def _find_integer_lists(distinct: list[str]) -> list[str]:
    """Finds "1,4,7" or "1 4 7" beside "4,9". Without such a cell, "4,9" may be one number."""
    if not all(re.fullmatch(r"\d+([, ]\d+)*", label) for label in distinct):
        return []
    if all(re.fullmatch(_SINGLE_NUMBER, label) for label in distinct):
        return []
    lists = {label: re.split("[, ]", label) for label in distinct}
    if not _has_variable_length(lists) or not _find_movable_items(lists):
        return []
    return [label for label in distinct if len(lists[label]) > 1]


def _find_word_lists(distinct: list[str]) -> list[str]:
    """Finds "a b" beside "b c" and "a b c": more combinations than words, in no fixed slots."""
    lists = {label: label.split() for label in distinct}
    vocabulary = {word for words in lists.values() for word in words}
    if len(distinct) <= len(vocabulary) or any(map(str.isdecimal, vocabulary)):
        return []
    # Of three words in sorted lists, only the middle one is movable.
    if not _has_variable_length(lists) or 3 * len(_find_movable_items(lists)) < len(vocabulary):
        return []
    return [label for label in distinct if len(lists[label]) > 1]


def _has_variable_length(lists: dict[str, list[str]]) -> bool:
    return len(set(map(len, lists.values()))) > 1


def _find_movable_items(lists: dict[str, list[str]]) -> set[str]:
    """Returns the items whose position varies, whether it is counted from the start or the end.

    A part of a compound name, such as "red" in "red hat" and "big red hat", has one fixed position.
    """
    from_start = defaultdict(set)
    from_end = defaultdict(set)
    for items in lists.values():
        for position, item in enumerate(items):
            from_start[item].add(position)
            from_end[item].add(len(items) - position)
    return {item for item in from_start if len(from_start[item]) > 1 and len(from_end[item]) > 1}


def _find_collections(distinct: list[str]) -> list[str]:
    collections = [label for label in distinct if re.fullmatch(_COLLECTION, label)]
    # One closed interval may begin a series of half-open ones.
    if any(re.fullmatch(r"\(.*\]|\[.*\)", label) for label in distinct):
        return []
    return [label for label in collections if re.search(r"""[,;]|['"\d]\s+['"\d]""", label)]


def _find_joined_labels(distinct: list[str]) -> list[str]:
    """Finds "a;b" beside "a" or "b;c". The parts of "Salem, OR" always keep their positions."""
    for separator in ";|, ":
        parts = {label: [part.strip() for part in label.split(separator)] for label in distinct}
        joined = [label for label in distinct if len(parts[label]) > 1]
        if not joined:
            continue
        positions = defaultdict(set)
        for label in joined:
            for position, part in enumerate(parts[label]):
                positions[part].add(position)
        # In "0,5" and "2 for 1" the position of a part proves nothing.
        is_positional = separator == " " or all(re.fullmatch(NUMERAL, label) for label in distinct)
        standalone = [
            part
            for part in positions
            if part in parts or (len(positions[part]) > 1 and not is_positional)
        ]
        if separator in ";|":
            is_list = bool(standalone) or _has_variable_length(parts) or separator == ";"
        else:
            threshold = _MIN_STANDALONE_FRACTION if is_positional else 0.5
            is_list = len(standalone) > threshold * len(positions)
        if is_list:
            return joined
    return []
