"""Vectorised operations on Arrow's large strings, which may be chunked or sliced."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa


def match_strings(text: "pa.Array", strings: Sequence[str]) -> "pa.Array":
    """Returns whether each cell of `text` is one of `strings`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    return pc.is_in(text, pa.array(strings, pa.large_string()))


def replace_with_null(text: "pa.Array", strings: Sequence[str]) -> "pa.Array":
    """Returns `text` with null in each cell that is one of `strings`."""
    import pyarrow.compute as pc

    return pc.if_else(match_strings(text, strings), None, text)


def has_character(text: "pa.Array", character: str) -> bool:
    """Whether a cell of `text` contains the ASCII `character`."""
    return any(
        ord(character) in content[offsets[0] : offsets[-1]].tobytes()
        for content, offsets in _view_buffers(text)
    )


def has_leading_zero(text: "pa.Array") -> bool:
    """Whether a cell of `text` is "0" followed by further characters."""
    for content, offsets in _view_buffers(text):
        is_zero = content.take(offsets[:-1], mode="clip") == ord("0")
        lengths = offsets[1:] - offsets[:-1]
        if np.count_nonzero(is_zero & (lengths > 1)):
            return True
    return False


def _view_buffers(text: "pa.Array") -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the bytes and offsets of each chunk of `text`, without its nulls."""
    for chunk in getattr(text, "chunks", [text]):
        chunk = chunk.drop_null() if chunk.null_count else chunk  # A null may have any bytes.
        _, offsets, content = chunk.buffers()
        if len(chunk) and content:
            offsets = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset)
            yield np.frombuffer(content, np.uint8), offsets
