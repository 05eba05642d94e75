"""Splitting of delimited text into columns of strings."""

import collections
import itertools
import re
from typing import Any, NamedTuple

from ubjax.data.column import Column
from ubjax.data.numerals import NUMERAL
from ubjax.data.quotes import QUOTED_CELL, has_simple_quoting, repair_quotes
from ubjax.data.totals import SUMMARY_WORDS

_SAMPLE_ROWS = 200
_SAMPLE_BYTES = 2**18
# Arrow parses blocks in parallel, and a row must fit in one.
_MIN_BLOCK_BYTES = 2**18
_MAX_BLOCK_BYTES = 2**23
_BLOCK_BYTES_PER_COLUMN = 2**16  # A larger block misses the cache, and a smaller one adds calls.
_WHITESPACE = r"\s+"
# In order of preference: a cell is more likely to contain a comma than a tab.
_SEPARATORS = ("\t", ";", "|", ",", " ", _WHITESPACE)
_UNIT_SEPARATOR = "\x1f"


class _Row(NamedTuple):
    start: int  # offset in the text
    line: str
    fields: list[str]  # with their quotation marks and padding

    @property
    def is_quoted(self) -> bool:
        """Whether the first cell is quoted."""
        return self.line[0] == '"'

    @property
    def cells(self) -> list[str]:
        return [field.strip(' "') for field in self.fields]


def split_cells(
    text: bytes, separator: str | None, skip: int | None, *, is_tsv: bool
) -> tuple[list[Column], str]:
    """Returns the cells, header included, and the separator.

    Args:
        text: the file's content, in UTF-8 with LF line endings.
        separator: the field separator, or None to detect it.
        skip: the number of leading lines to ignore, or None for those with too few fields.
        is_tsv: whether the file's extension says that tabs are the separator.
    """
    if skip:  # Blank lines replace the skipped ones, so that errors give the file's line numbers.
        text = b"\n" * skip + b"".join(text.split(b"\n", skip)[skip:])
    if directive := re.match(rb'(?m)"?sep=(.[\x80-\xbf]*)"?[,;\t]*$', text):
        separator = separator or directive[1].decode()
        text = text[directive.end() :]
    if not text[:_SAMPLE_BYTES].decode(errors="ignore").strip() and not text.decode().strip():
        raise ValueError("the file is empty")
    separator = separator or ("\t" if is_tsv and b"\t" in text else _detect_separator(text))
    text, delimiter = _shorten_separator(text, separator)
    if multiline := not has_simple_quoting(text, delimiter):
        # Misreading a quotation mark, in either direction, tends to lower the field count.
        samples = (_sample_rows(text, delimiter, multiline=flag) for flag in (False, True))
        field_count = max(map(_find_field_count, samples))
        text = repair_quotes(text.decode(), delimiter, field_count).encode()
    rows = _sample_rows(text, delimiter, multiline=True)
    field_count = _find_field_count(rows)

    first = next(index for index, row in enumerate(rows) if len(row.fields) >= field_count)
    if first and _is_short_header(rows[first - 1 :]):
        # The rows have an extra field: a row name as R writes it, or an empty last one.
        start = rows[first - 1].start
        has_row_names = any(row.cells[-1] for row in rows[first:])
        offset = start if has_row_names else text.index(b"\n", start)
        text = text[:offset] + delimiter.encode() + text[offset:]
        return _parse_rows(text, start, delimiter, field_count, multiline), separator

    header = rows[first if skip is None else 0]
    for row in rows[: rows.index(header)]:
        if len(set(row.cells) & set(header.cells) - {""}) > 1:
            line = text.count(b"\n", 0, row.start) + 1
            raise ValueError(
                f"there is a header in line {line}, and a wider one further down: split the file, "
                "or set skip to the number of lines above the table"
            )
    return _parse_rows(text, header.start, delimiter, len(header.fields), multiline), separator


def _shorten_separator(text: bytes, separator: str) -> tuple[bytes, str]:
    """Returns equivalent text with a one-byte separator, as Arrow requires, and that separator."""
    if separator == r"\t":
        return text, "\t"
    if separator == " ":
        return text.replace(b'\\"', b'""'), separator  # the escape of R's write.table
    if len(separator.encode()) == 1:
        return text, separator
    pattern = re.escape(separator)
    if separator == _WHITESPACE:
        text, pattern = re.sub(rb"(?m)^[ \t]+|(?<![ \t])[ \t]+$", b"", text), r"[ \t]+"
    pattern = f"({QUOTED_CELL})|{pattern}"
    replacement = _UNIT_SEPARATOR.encode()
    return re.sub(pattern.encode(), lambda match: match[1] or replacement, text), _UNIT_SEPARATOR


def _sample_rows(text: bytes, delimiter: str, *, multiline: bool) -> list[_Row]:
    """Returns the first non-blank rows. If `multiline`, a quoted cell may contain line breaks."""
    escaped = re.escape(delimiter)
    quoted = QUOTED_CELL.replace(r"\n", "") if multiline else QUOTED_CELL
    padding = "" if delimiter == " " else " *"
    cell = rf"(?>{padding}{quoted}{padding}(?![^{escaped}\n])|[^{escaped}\n]*)"
    line_pattern = rf'(?m)^(?:[^"\n]++$|{cell}(?:{escaped}{cell})*)'.encode()
    cell_pattern = re.compile(f"(?:^|{escaped})({cell})")
    rows = (
        _Row(
            match.start(),
            line,
            cell_pattern.findall(line) if '"' in line else line.split(delimiter),
        )
        for match in re.finditer(line_pattern, text)
        if (line := match[0].decode()).strip()
    )
    return list(itertools.islice(rows, _SAMPLE_ROWS))


def _find_field_count(rows: list[_Row]) -> int:
    """Returns the most frequent field count. A title of many lines does not make it 1."""
    counts = collections.Counter(len(row.fields) for row in rows)
    if len(counts) > 1 and len(rows[-1].fields) > 1 and counts[len(rows[-1].fields)] > 2:
        del counts[1]
    return counts.most_common(1)[0][0]


def _is_short_header(rows: list[_Row]) -> bool:
    """Whether the first row is a header that has no name for the first or the last column."""
    header, *body = (row.cells for row in rows)
    if not body or len(header) + 1 != len(body[0]) or '"' in "".join(header):
        return False
    has_numbers = [any(re.fullmatch(NUMERAL, cell) for cell in cells) for cells in body]
    # A title is followed by a row of names, which differs from the rows below it.
    if not has_numbers[0] and (any(has_numbers) or not rows[0].is_quoted):
        return False
    names = [cells[0] for cells in body]
    # Unquoted numbers in no order are more likely the integer parts of decimal commas.
    is_unordered = all(map(str.isdecimal, names)) and names != sorted(names, key=int)
    has_row_names = len(set(names)) == len(names) and (rows[0].is_quoted or not is_unordered)
    return has_row_names or not any(cells[-1] for cells in body)


def _detect_separator(text: bytes) -> str:
    """Returns the separator that gives the largest fraction of rows the same field count."""
    is_long = len(text) > _SAMPLE_BYTES
    sample = text[:_SAMPLE_BYTES].rpartition(b"\n")[0] if is_long else text
    sample = b"\n".join(sample.lstrip(b"\n").split(b"\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS]) or text

    def score_separator(separator: str) -> tuple[float, float]:
        if not any(
            mark in sample for mark in (b" \t" if separator == _WHITESPACE else separator.encode())
        ):
            return 0, 0
        rows = _sample_rows(*_shorten_separator(sample, separator), multiline=True)
        if not rows or (field_count := _find_field_count(rows)) == 1:
            return 0, 0
        count = sum(len(row.fields) == field_count for row in rows)
        fraction = (count + (len(rows[0].fields) != field_count and _is_short_header(rows))) / len(
            rows
        )
        # Spaces are common inside cells, so they are separators only if every row agrees.
        return (0, 0) if separator in (" ", _WHITESPACE) and fraction < 1 else (fraction, count)

    scores = {}
    for separator in _SEPARATORS:
        scores[separator] = score_separator(separator)
        if scores[separator] == (1, sample.rstrip(b"\n").count(b"\n") + 1):
            break  # Every line is a row that agrees, so no score is higher.
    return max(scores, key=scores.__getitem__) if any(map(any, scores.values())) else ","


def _parse_rows(
    text: bytes, start: int, delimiter: str, field_count: int, multiline: bool
) -> list[Column]:
    """Parses `text[start:]` into `field_count` string columns, in which an empty cell is NA."""
    import pyarrow as pa
    from pyarrow import csv

    invalid_rows = []

    def handle_invalid_row(row: Any) -> str:
        is_blank = not row.text.strip(f' \t,;|"\x1a{delimiter}')
        is_short_total = (
            row.actual_columns < field_count
            and re.match(rf'"?({SUMMARY_WORDS})\b', row.text, re.IGNORECASE)
            and text[-1000:].decode(errors="ignore").rstrip().endswith(row.text.rstrip())
        )
        if is_blank or is_short_total:
            return "skip"
        invalid_rows.append(row)
        return "error"

    names = list(map(str, range(field_count)))
    content = memoryview(text)[start:]

    def read_table(handler: Any, block_size: int) -> "pa.Table":
        return csv.read_csv(
            pa.BufferReader(content),
            # With one thread, the first invalid row is the one reported.
            csv.ReadOptions(column_names=names, use_threads=not handler, block_size=block_size),
            csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=multiline, invalid_row_handler=handler
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    try:
        try:
            block_size = min(len(content) // 4, _BLOCK_BYTES_PER_COLUMN * field_count)
            table = read_table(None, min(max(block_size, _MIN_BLOCK_BYTES), _MAX_BLOCK_BYTES))
        except pa.ArrowInvalid:
            table = read_table(handle_invalid_row, _MAX_BLOCK_BYTES)
    except pa.ArrowInvalid as error:
        if not invalid_rows:
            raise
        row = invalid_rows[0]
        offset = (b"\n%b\n" % text).find(f"\n{row.text}\n".encode(), start)
        line = text.count(b"\n", 0, offset) + 1
        raise ValueError(
            f"line {line} has {row.actual_columns} fields, expected {field_count}: "
            f"{row.text[:60]!r}. Correct or remove the line, or set separator if it is not "
            f"{delimiter!r}"
        ) from error
    return list(map(Column, table.columns))
