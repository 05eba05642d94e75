"""Reading of a table from a file, in the format that its extension or its content indicates."""

import dataclasses
import pathlib
import re
import zipfile
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Self

from ubjax.core import validation
from ubjax.data import formats
from ubjax.data.column import Column
from ubjax.data.decoding import DECOMPRESSORS, Path, read_bytes, read_utf8
from ubjax.data.delimited import split_cells
from ubjax.data.header import apply_header

if TYPE_CHECKING:
    import pandas as pd

ROW_INDEX_NAME = "data row"  # A file's index counts from 1 below the header.
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ARFF = rb"(?i)(\s*+%.*+)*+\s*+@relation\s"
# Comments, rows without features, and then a label with index:value pairs.
_LIBSVM = (
    rb"(\s*+#.*+)*+(\s*+[-+\d.,e]++ *\n){0,100}+\s*+"
    rb"[-+\d.,e]++([ \t]+qid:\d+)?([ \t]+\d+:[-+\d.eE]+)++[ \t]*(#.*)?(\n|\Z)"
)


@dataclasses.dataclass(frozen=True)
class Table:
    """A table's cells, and the type information in its file.

    Attributes:
        names: the column names.
        columns: the cells. Those of a text file are strings.
        index: the rows' labels.
        separator: the field separator of a text file.
        nominal: the columns that the file declares categorical.
        may_have_totals: whether a row can be a total of other rows.
    """

    names: Sequence[Hashable]
    columns: Sequence[Column]
    index: "pd.Index" = None
    separator: str | None = None
    nominal: Sequence[str] = ()
    may_have_totals: bool = True

    @classmethod
    def from_frame(cls, frame: "pd.DataFrame", **fields: Any) -> Self:
        """Splits a pandas table into columns. `fields` are the remaining attributes."""
        columns = [Column(cells) for _, cells in frame.items()]
        return cls(list(frame), columns, frame.index, **fields)


def read_cells(
    path: Path,
    label: Hashable,
    *,
    header: bool | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Reads a table. An option that is None is detected.

    Args:
        path: a file, or a directory of Parquet parts.
        label: a column name that identifies the header, or None.
        header: whether the first row holds the column names.
        skip: the number of lines above the header.
        sheet: a worksheet's name or index.
        separator: the field separator.
        encoding: a Python codec name.
    """
    import pandas as pd
    from python_calamine import CalamineError

    file = pathlib.Path(path).expanduser().absolute()
    file.stat()  # A missing file is a FileNotFoundError in every format.
    skip = validation.optional(validation.integer(0))("skip", skip)
    if header is not None and not isinstance(header, bool):
        raise TypeError(f"header must be True, False or None, got {header!r}: skip counts lines")
    extension = file.suffix.lower()
    if extension in DECOMPRESSORS:
        extension = file.with_suffix("").suffix.lower()
    try:
        if extension in (".zip", ".7z", ".tar"):
            raise ValueError("it is an archive: extract it first")
        if extension in (".parquet", ".pq") or file.is_dir():
            table = Table.from_frame(formats.read_parquet(file))
        elif extension in _WORKBOOKS:
            cells = Table.from_frame(formats.read_worksheet(file, sheet, skip)).columns
            table = Table(*apply_header(cells, header, label, detect_title=skip is None))
        elif extension in (".npz", ".mtx"):
            table = Table.from_frame(formats.read_sparse_matrix(read_bytes(file), extension))
        else:
            table = _parse_text(
                read_utf8(file, encoding), extension, header, label, skip, separator
            )
    except (ValueError, OSError, CalamineError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot read {file.name}: {error}") from error
    row_count = table.columns[0].row_count if table.columns else 0
    return dataclasses.replace(table, index=pd.RangeIndex(1, row_count + 1, name=ROW_INDEX_NAME))


def _parse_text(
    text: bytes,
    extension: str,
    header: bool | None,
    label: Hashable,
    skip: int | None,
    separator: str | None,
) -> Table:
    if b"\0" in text[:4]:
        raise ValueError("it starts with NUL bytes: if it is text, set encoding, such as utf-16-le")
    if extension == ".arff" or re.match(_ARFF, text):
        frame, nominal = formats.read_arff(text.decode())
        return Table.from_frame(frame, nominal=nominal)
    if extension in (".svm", ".libsvm", ".svmlight") or (not separator and re.match(_LIBSVM, text)):
        return Table.from_frame(formats.read_libsvm(text))
    cells, separator = split_cells(text, separator, skip, is_tsv=extension in (".tsv", ".tab"))
    return Table(
        *apply_header(cells, header, label, detect_title=skip is None), separator=separator
    )
