"""Each file format and layout gives the cells that were written."""

import bz2
import gzip
import lzma

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

import ubjax as ub
from ubjax.data import decoding
from ubjax.data.columns import Columns

MATRIX = np.array([[0, 1.5, 0], [2, 0, 1], [0, 0, 1], [0, -4, 0]])


def read_columns(path, **options):
    columns, _ = Columns.from_file(path, options)
    return {name: columns.read_typed(name).tolist() for name in columns.names}


@pytest.fixture
def read_text(tmp_path):
    def read(text, name="table.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_columns(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("word", ["€", "™", "É", "São", "réd", "½ m²", "“Škoda”"])
def test_short_files_are_decoded_exactly(tmp_path, encoding, word):
    (tmp_path / "t").write_bytes(f"a,b\r\n{word},1".encode(encoding))
    assert decoding.read_text(tmp_path / "t") == f"a,b\n{word},1"


@pytest.mark.parametrize(("extension", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text_is_decompressed(tmp_path, extension, module):
    path = tmp_path / f"t.tsv.{extension}"
    path.write_bytes(module.compress(b"a,b\tc\nx,y\t1\n"))
    assert read_columns(path) == {"a,b": ["x,y"], "c": [1]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b,c\nx,1,p\n",2,q\ny,3,p\n",4,q\n', ["x", '"', "y", '"']),
        ('a,b\nx,1\n",2\n",3\n', ["x", '"', '"']),
        ('b,a\n1,x\n2,"\n3,"\n4,y\n', ["x", '"', '"', "y"]),
        ('a,b,c\nx,1,p\n",2,"\ny,3,p\n', ["x", '"', "y"]),
        ('a,b,c\nx,"k,l",p\n","m,n",q\ny,z,p\n",z,q\n', ["x", '"', "y", '"']),
        ('a\tb\n"hi\t1\nx\t2\nthere"\t3\n', ['"hi', "x", 'there"']),
        ('a,b,c\n"big,1,p\n12",2,q\ny,3,p\n', ['"big', '12"', "y"]),
        ('a,b\n"Big" Al,1\n5" x 7",2\n', ['"Big" Al', '5" x 7"']),
        ('b,a\n1,"High St\nLeeds, UK"\n2,x\n', ["High St\nLeeds, UK", "x"]),
        ('a,b\n",x",1\n"""",2\n', [",x", '"']),
        ("a\nNew York\nLos Angeles\nNew York\n", ["New York", "Los Angeles", "New York"]),
    ],
)
def test_quotation_marks_never_merge_rows(read_text, text, expected):
    assert read_text(text)["a"] == expected


@pytest.mark.parametrize(
    "rows",
    [
        "5.1,3.5,cat\n4.9,3.0,cat\n4.7,3.2,dog\n",
        "1.5,3.5,rare\n4.9,3.0,cat\n4.7,3.2,cat\n4.1,3.3,cat\n",
        "x,s,e\nx,y,p\nb,s,e\nb,y,p\n",
        "7,0,1\n2,3,0\n5,1,1\n",
        "?,72kg,a\n2,80kg,b\n5,61kg,a\n",
        "2024-01-01,3,a\n2024-01-02,4,b\n2024-01-03,9,a\n",
    ],
)
def test_a_first_row_of_data_is_kept(read_text, rows):
    columns = read_text(rows)
    assert list(columns) == ["column1", "column2", "column3"]
    assert len(columns["column1"]) == rows.count("\n")
    assert len(read_text(rows, header=True).popitem()[1]) == rows.count("\n") - 1


@pytest.mark.parametrize(
    "header", ["0,1,2", "2019,2020,2021", "0,1,label", "400.5,401.5,label", ",0,1", "x1,x2,x3"]
)
def test_names_may_be_numbers(read_text, header):
    text = header + "\n0.5,0.25,1\n0.1,0.75,0\n0.3,0.5,1\n"
    assert list(read_text(text)) == header.split(",")
    assert len(read_text(text, header=False)["column1"]) == 4


def test_a_first_row_that_may_be_either_is_an_error(read_text):
    with pytest.raises(ValueError, match="set header=True or False"):
        read_text("0,1\n1,1\n0,0\n")


def test_the_default_sheet_is_the_first_visible_one(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["x"])
    workbook.active.append([9])
    workbook.active.sheet_state = "hidden"
    workbook.create_sheet("empty")
    sheet = workbook.create_sheet("data")
    for row in (["Sales"], ["Year", 2024], [], ["x", "y", "z"], [1, 5, "a"], [2, -9999, "b"]):
        sheet.append(row)
    sheet.append([4, 7, "a"])
    sheet.append([7, None, "Grand Total"])
    workbook.active = sheet
    workbook.save(tmp_path / "t.xlsx")
    np.testing.assert_equal(
        read_columns(tmp_path / "t.xlsx", missing=["-9999"]),
        {"x": [1, 2, 4], "y": [5, np.nan, 7], "z": ["a", "b", "a"]},
    )
    assert read_columns(tmp_path / "t.xlsx", sheet="Sheet") == {"x": [9]}


@pytest.mark.parametrize("index", ["user", "day", ["user", "day"]])
@pytest.mark.parametrize("drop", [True, False])
def test_a_named_index_becomes_columns(tmp_path, index, drop):
    expected = {"user": ["b", "a", "b"], "day": [3, 1, 2], "x": [0.5, 0.1, 0.2]}
    frame = pd.DataFrame(expected).set_index(index, drop=drop)
    frame.to_parquet(tmp_path / "t.parquet")
    assert read_columns(tmp_path / "t.parquet") == expected
    assert sorted(Columns.from_frame(frame, {})[0].names) == sorted(expected)


def test_a_named_range_index_is_kept_and_an_unnamed_one_is_not(tmp_path):
    frame = pd.DataFrame({"x": [5, 3, 4]})
    frame.rename_axis("t").to_parquet(tmp_path / "named.parquet")
    frame.iloc[[2, 0, 1]].to_parquet(tmp_path / "shuffled.parquet")
    assert read_columns(tmp_path / "named.parquet") == {"t": [0, 1, 2], "x": [5, 3, 4]}
    assert read_columns(tmp_path / "shuffled.parquet") == {"x": [4, 5, 3]}


def test_parquet_parts_are_read_in_order_with_all_their_columns(tmp_path):
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "part-2.parquet")
    pd.DataFrame({"x": [2.5], "y": [7.0]}).to_parquet(tmp_path / "part-10.parquet")
    (tmp_path / "_SUCCESS").touch()
    np.testing.assert_equal(read_columns(tmp_path), {"x": [1, 2.5], "y": [np.nan, 7]})


def test_hive_partitions_become_columns(tmp_path):
    expected = {"x": [1, 2, 5], "year": [2023, 2024, 2024], "label": ["a", "a", "b"]}
    pd.DataFrame(expected).to_parquet(tmp_path / "t", partition_cols=["year", "label"])
    assert read_columns(tmp_path / "t") == expected


def test_arff_attributes_keep_their_declared_types(read_text):
    text = (
        "@relation r\n@attribute 'the day' date 'yyyy-MM-dd'\n@attribute code {1,2,é}\n"
        "@attribute grade {1,2}\n@attribute n integer\n@data\n2024-01-02,é,2,3\n{0 2024-01-03}\n"
    )
    expected = {"code": ["é", "1"], "grade": ["2", "1"], "n": [3, 0]}
    assert read_text(text, "t.arff") == {"the day": ["2024-01-02", "2024-01-03"], **expected}
    with pytest.raises(ValueError, match=r"t\.arff.* line 9"):
        read_text(text + "1,2\n", "t.arff")


@pytest.mark.parametrize(("name", "first"), [("t.svm", 1), ("a1a", 1), ("t.txt", 0)])
def test_libsvm_lines_become_columns(tmp_path, name, first):
    labels = [1, -1, 1, 1]
    dump_svmlight_file(MATRIX, labels, str(tmp_path / name), zero_based=not first, comment="a, b")
    expected = {f"column{index}": list(column) for index, column in enumerate(MATRIX.T, first)}
    assert read_columns(tmp_path / name) == {"label": labels, **expected}


def test_sparse_matrices_become_columns(tmp_path):
    matrix = scipy.sparse.csr_array(MATRIX)
    scipy.sparse.save_npz(tmp_path / "t.npz", matrix)
    scipy.io.mmwrite(tmp_path / "t.mtx", matrix)
    expected = {f"column{index}": list(column) for index, column in enumerate(MATRIX.T, 1)}
    assert read_columns(tmp_path / "t.npz") == read_columns(tmp_path / "t.mtx") == expected
    columns = Columns(pd.DataFrame.sparse.from_spmatrix(matrix))
    assert columns.read_numbers(1).tolist() == [1.5, 0, 0, -4]
    assert columns.read_labels(2).tolist() == [0, 1, 1, 0]


def test_a_sparse_matrix_too_large_to_densify_is_rejected(tmp_path):
    scipy.sparse.save_npz(tmp_path / "t.npz", scipy.sparse.coo_array((10**6, 10**8)))
    with pytest.raises(MemoryError, match="100,000,000 columns"):
        read_columns(tmp_path / "t.npz")


def test_row_names_are_detected_beside_text_columns(read_text):
    text = '"a" "b"\n"r1" "x" "u"\n"r2" "x" "v"\n'
    assert read_text(text) == {"": ["r1", "r2"], "a": ["x", "x"], "b": ["u", "v"]}


def test_unquoted_decimal_commas_are_not_taken_for_row_names(read_text):
    assert "x" not in read_text("x,label\n3,5,a\n1,5,b\n2,5,a\n")


def test_a_header_may_leave_most_columns_unnamed(tmp_path):
    (tmp_path / "t.csv").write_text("x,,,,y\n1,4,1,1,a\n2,5,2,2,b\n3,3,3,3,a\n")
    assert Columns.from_file(tmp_path / "t.csv", {})[0].names == ["x", "", "", "", "y"]


def test_a_binary_column_does_not_stop_the_others(tmp_path):
    pd.DataFrame({"image": [b"\xff", b"\xfe", None], "x": [5, 1, 2]}).to_parquet(tmp_path / "t.pq")
    assert read_columns(tmp_path / "t.pq")["x"] == [5, 1, 2]


@pytest.mark.parametrize("header", ["label,0,1", "country,2019,2020", "country,2015,2020"])
def test_numeric_names_may_follow_a_column_of_unique_text(read_text, header):
    assert list(read_text(header + "\nab,0,1\ncd,1,0\nef,2,2\n")) == header.split(",")


@pytest.mark.parametrize("names", ["10,5", "25%,75%", "0.5,1.5", "1 month,3 months"])
def test_the_label_name_identifies_a_header_of_quantities(tmp_path, names):
    (tmp_path / "t.csv").write_text(f"{names},label\n" + "0.1,2.5,a\n0.7,1.5,b\n" * 3)
    env = ub.envs.Classification.from_file(tmp_path / "t.csv", "label")
    assert (env.num_rows, env.reading.features) == (6, tuple(names.split(",")))


def test_a_label_value_does_not_make_the_first_row_a_header(tmp_path):
    (tmp_path / "t.csv").write_text("0.1,2.5,a\n0.7,1.5,b\n" * 3)
    with pytest.raises(ValueError, match="the file has no header"):
        ub.envs.Classification.from_file(tmp_path / "t.csv", "a")


@pytest.mark.parametrize(("start", "unit", "end"), [("", "a 1 ", "\nend"), ("(", "    ", "end")])
def test_long_cells_do_not_cause_regex_backtracking(read_text, start, unit, end):
    cell = start + unit * 10_000 + end
    assert read_text("text,x\n" + f'"{cell}",1\n' * 3) == {"text": [cell] * 3, "x": [1] * 3}
