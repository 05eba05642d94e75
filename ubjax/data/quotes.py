"""Escaping of the quotation marks that are data, such as ditto marks, in delimited text."""

import re

QUOTED_CELL = r'"(?:[^"\n]|"")*+"'


def repair_quotes(text: str, delimiter: str, width: int) -> str:
    """Returns `text` with valid RFC 4180 quoting.

    A quotation mark that starts a cell is data if nothing closes it at the end of a cell, or if
    the lines that it would enclose are complete rows of `width` fields.
    """
    escaped = re.escape(delimiter)
    padding = "" if delimiter == " " else " *"
    start, end = rf"(?<![^{escaped}\n]){padding}", rf"{padding}(?![^{escaped}\n])"
    opening = re.compile(rf'{start}("[^{escaped}\n]*)')
    quoted = re.compile(rf'("(?:[^"]|"")*+"){end}')
    simple = re.compile(rf'{start}(?!"{escaped}){QUOTED_CELL}{end}')

    def encloses_whole_rows(match: re.Match[str]) -> bool:
        is_ditto = match[1][1] in (delimiter, "\n")
        if not is_ditto and "\n" not in match[1]:
            return False
        line_end = text.find("\n", match.end())
        span = text[text.rfind("\n", 0, match.start()) + 1 : line_end if line_end > 0 else None]
        lines = [line for line in span.split("\n") if line.strip()]
        # Two lines of two fields are as likely to be one address with a comma in its second line.
        is_conclusive = is_ditto or delimiter == "\t" or len(lines) * (width - 1) > 2
        return is_conclusive and all(
            simple.sub("", line).count(delimiter) == width - 1 for line in lines
        )

    parts, position = [], 0
    while cell := opening.search(text, position):
        parts.append(text[position : cell.start()])
        match = quoted.match(text, cell.start(1))
        if match and not encloses_whole_rows(match):
            parts.append(match[1])
            position = match.end()
        else:
            parts.append('"' + cell[1].replace('"', '""') + '"')
            position = cell.end()
    return "".join([*parts, text[position:]])


def has_simple_quoting(text: bytes, delimiter: str) -> bool:
    """Whether every quoted cell is closed in its line. Arrow's regex engine checks this quickly."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if (last_quote := text.rfind(b'"')) < 0:
        return True
    text = text[: text.find(b"\n", last_quote) + 1] or text  # Often only the header has quotes.
    separator = rf"\x{ord(delimiter):02x}"
    quoted = rf'"(([^"\n{separator}]|"")([^"\n]|"")*)?"'
    cell = rf'( *[^" \n{separator}][^\n{separator}]*| *|{quoted})'
    cell = cell.replace(" *", "") if delimiter == " " else cell
    pattern = rf"\A{cell}([\n{separator}]{cell})*\z"
    return pc.match_substring_regex(pa.scalar(text, pa.large_binary()), pattern).as_py()
