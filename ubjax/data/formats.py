"""Readers of the formats other than delimited text, each through its own library."""

import io
import pathlib
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from ubjax import memory
from ubjax.data.header import name_columns

if TYPE_CHECKING:
    import pandas as pd

_BYTES_PER_DENSE_ENTRY = 28  # the table in float64, and the features made from it


def move_index_to_columns(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Returns `frame` with a leading column for each index level that is named or holds text."""
    import pandas as pd

    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    columns = [
        pd.Series(level.array, frame.index, name="" if level.name is None else level.name)
        for level in levels
        if (level.dtype.kind == "O" if level.name is None else level.name not in frame.columns)
    ]
    return pd.concat([*columns, frame], axis=1) if columns else frame


def read_parquet(path: pathlib.Path) -> "pd.DataFrame":
    """Reads a file, or a directory of parts whose `name=value` subdirectories become columns."""
    import pyarrow as pa
    from pyarrow import dataset

    partitioning = "hive" if path.is_dir() else None
    parts = dataset.dataset(path, partitioning=partitioning)
    if not parts.files:
        raise ValueError("the directory contains no files")
    # By default Arrow drops the columns that the first part lacks, and puts part 10 before part 2.
    schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
    ordered = dataset.dataset(
        sorted(parts.files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file)),
        pa.unify_schemas(schemas, promote_options="permissive"),
        partitioning=parts.partitioning if partitioning else None,
        partition_base_dir=str(path),
    )
    return move_index_to_columns(ordered.to_table().to_pandas())


def read_worksheet(path: pathlib.Path, sheet: str | int | None, skip: int | None) -> "pd.DataFrame":
    """Returns the cells of `sheet`, by default the first that is visible and not empty."""
    import pandas as pd
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    with path.open("rb") as stream, pd.ExcelFile(stream, engine="calamine") as workbook:
        visible = [
            metadata.name
            for metadata in workbook.book.sheets_metadata
            if metadata.visible == SheetVisibleEnum.Visible
            and metadata.typ == SheetTypeEnum.WorkSheet
        ]
        for name in visible if sheet is None else [sheet]:
            options = {"header": None, "skiprows": skip, "dtype": object, "keep_default_na": False}
            cells = pd.read_excel(workbook, name, **options)
            cells = cells.mask(cells == "").dropna(how="all").dropna(how="all", axis=1)
            if not cells.empty:
                return cells
    raise ValueError("the sheet is empty: set sheet to the name or index of another")


def read_arff(text: str) -> tuple["pd.DataFrame", list[str]]:
    """Returns the table and the names of its nominal attributes."""
    import pandas as pd

    # SciPy's reader supports neither string attributes, sparse rows nor non-ASCII values.
    from sklearn.externals import _arff

    try:
        # This reader has no date type, and dates are recognised as text.
        arff = _arff.loads(
            re.sub(r"(?im)^(@attribute\s+('.*?'|\S+)\s+)date\b.*", r"\1string", text)
        )
    except _arff.ArffException as error:
        raise ValueError(str(error)) from error
    frame = pd.DataFrame(arff["data"], columns=[name for name, _ in arff["attributes"]])
    return frame, [name for name, kind in arff["attributes"] if isinstance(kind, list)]


def read_libsvm(text: bytes) -> "pd.DataFrame":
    """Returns `label`, and feature i as `column<i>`."""
    from sklearn.datasets import load_svmlight_file

    matrix, labels = load_svmlight_file(io.BytesIO(text), zero_based=True, multilabel=True)
    frame = _densify(matrix, first_number=0)
    frame.insert(0, "label", [row[0] if len(row) == 1 else list(row) or None for row in labels])
    return frame if 0 in matrix.indices else frame.drop(columns="column0")


def read_sparse_matrix(content: bytes, extension: str) -> "pd.DataFrame":
    """Reads a Matrix Market file, or what `scipy.sparse.save_npz` wrote."""
    import scipy.io
    import scipy.sparse

    stream = io.BytesIO(content)
    if extension == ".npz":
        try:
            matrix = scipy.sparse.load_npz(stream)
        except ValueError as error:
            raise ValueError("it was not written by scipy.sparse.save_npz") from error
    else:
        matrix = scipy.sparse.coo_array(scipy.io.mmread(stream, spmatrix=False))
    return _densify(matrix, first_number=1)


def _densify(matrix: Any, first_number: int) -> "pd.DataFrame":
    import pandas as pd

    row_count, column_count = matrix.shape
    memory.require_free_bytes(
        f"a dense table of {row_count:,} rows and {column_count:,} columns",
        _BYTES_PER_DENSE_ENTRY * row_count * column_count,
        "select fewer features, or reduce them with sklearn.decomposition.TruncatedSVD",
    )
    names = name_columns(column_count, first_number)
    return pd.DataFrame(matrix.astype(np.float64).toarray(order="F"), columns=names, copy=False)
