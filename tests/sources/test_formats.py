import gzip
import io
import pickle
from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xlsxwriter
from sklearn.datasets import dump_svmlight_file

from leastwise import DataError, fit
from leastwise.sources import SPARSE_TYPE, Kind, scan, sheet
from leastwise.sources.readers import svmlight

FRAME = pl.DataFrame({"x": np.arange(100.0), "g": list("abcd") * 25})


def write_stream(frame, path):
    table = frame.to_arrow()
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=9)


WRITERS = {
    "data.parquet": lambda frame, path: frame.write_parquet(path, row_group_size=7),
    "data.feather": pl.DataFrame.write_ipc,
    "stream.arrow": write_stream,
    "stream.ipc": lambda frame, path: frame.write_ipc_stream(path, compression="zstd"),
    "data.xlsx": pl.DataFrame.write_excel,
}


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(sheet, "_BLOCK_ROWS", 4)
    monkeypatch.setattr(sheet, "_FEWEST_ROWS", 4)
    monkeypatch.setattr(svmlight, "BLOCK_BYTES", 500)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("rows", [100, 0])
def test_formats_read_alike(name, rows, read, tmp_path):
    WRITERS[name](FRAME[:rows], path := tmp_path / name)
    assert read(path, ["g", "x"], batch_rows=3).rows() == FRAME[:rows, ::-1].rows()
    parts = pickle.loads(pickle.dumps(read.table.chunks.parts))
    chunks = [chunk for part in parts for chunk in part.read(0) if len(chunk)]
    assert all(chunk.frame["x"][0] == chunk.first_row and len(chunk) <= 3 for chunk in chunks)
    assert sum(map(len, chunks)) == rows


@pytest.mark.parametrize("name", WRITERS)
def test_cut_off_files(name, read, tmp_path):
    WRITERS[name](FRAME, path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match="damaged"):
        read(path)


def test_one_parquet_file_makes_many_parts(read, tmp_path):
    FRAME.write_parquet(path := tmp_path / "data.parquet", row_group_size=32)
    read(path)
    assert (len(read.table.chunks.parts), read.table.chunks.expected_rows) == (4, 100)
    FRAME[:50].write_parquet(path)
    with pytest.raises(DataError, match="changed"):
        list(read.table.chunks)


@pytest.mark.parametrize("rows", [15, 16, 17, 32])
def test_a_later_parquet_file_is_read_to_its_end(rows, read, tmp_path):
    FRAME[:rows].write_parquet(path := tmp_path / "data.parquet")
    assert read([path, path]).rows() == FRAME[:rows].rows() * 2


def test_formats_mix(read, save, tmp_path):
    FRAME[:2].with_columns(pl.col("x").cast(pl.Int8)).write_parquet(tmp_path / "a.parquet")
    assert read([tmp_path / "a.parquet", save("g,x\nc,2\n")]).rows() == FRAME[:3].rows()


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
            for title, rows in sheets.items():
                page = book.add_worksheet(title)
                for number, row in enumerate(rows):
                    page.write_row(number + 1, 1, row)
        return path

    return workbook


def test_a_workbook_is_cleaned_as_text_is(read, workbook):
    rows = [
        ["x by g"],
        [],
        [" X ", "g", "d", "b"],
        [0.123456789012345, " a ", date(1970, 1, 3), True],
        [],
        [1.5e-12, 7, None, False],
        ["N/A", "b", date(2024, 2, 1), None],
    ]
    frame = read(workbook(blank=[], notes=[["about"]], data=rows), expected=["x"])
    assert frame.rows() == [
        (0.123456789012345, "a", 2, True),
        (1.5e-12, "7", None, False),
        (None, "b", 19754, None),
    ]
    assert read.table.warnings == []


def test_decimal_commas_typed_into_a_workbook(read, workbook):
    assert read(workbook(data=[["x"], ["1,5"], [2]]))["x"].to_list() == [1.5, 2]
    path = workbook(data=[["x", "y"], ["1,5", "1.250"], [2.25, 3]])
    assert read(scan(path, decimal=","), ["x"])["x"].to_list() == [1.5, 2.25]
    assert read(scan(path, decimal=","), ["y"])["y"].to_list() == [1250, 3]


def test_groups_typed_into_a_workbook(read, workbook):
    for row in (["1,250", "1,000.5", 1.125], ["1.250", "1000,5", 1.125]):
        assert read(workbook(data=[["x", "y", "z"], row])).row(0) == (1250, 1000.5, 1.125)
    with pytest.raises(DataError, match="--thousands"):
        read(workbook(data=[["x", "z"], ["1,250", 2.5]]))
    with pytest.raises(DataError, match="'2,5'"):
        read(workbook(data=[["x", "z"], [1.125, 2.25], ["2,5", 1]]))


def test_sheets(read, workbook):
    path = workbook(first=[["x"], [1]], second=[["x", "g"], [2, "a"], [3, "b"], [5, "Total"]])
    assert read(path, ["x"]).item() == 1
    assert "--sheet" in str(read.table.warnings[0])
    for second in ("Second", 2, "2"):
        with pytest.raises(DataError, match="'Total'"):
            read(scan(path, sheet=second))
    with pytest.raises(DataError, match="Did you mean 'second'"):
        read(scan(path, sheet="secnd"))


def entries(frame):
    return [[(entry["index"], entry["value"]) for entry in row] for row in frame["x"].to_list()]


@pytest.mark.parametrize("zero_based", [True, False])
def test_svmlight_as_scikit_learn_writes_it(zero_based, read, save):
    x = scipy.sparse.random(
        60, 10**6, density=2e-6, format="csr", random_state=np.random.default_rng(0)
    )
    x.data = x.data.round(6)
    text, y = io.BytesIO(), np.arange(60) - 0.5
    dump_svmlight_file(x, y, text, zero_based=zero_based, comment="a: b", query_id=np.arange(60))
    frame = read(save(gzip.compress(text.getvalue()), "data.svm.gz"))
    assert (frame["x"].dtype, read.table.types["x"].kind) == (SPARSE_TYPE, Kind.SPARSE)
    assert frame["y"].to_list() == y.tolist()
    shift = 0 if zero_based else 1
    assert entries(frame) == [list(zip(row.indices + shift, row.data, strict=True)) for row in x]


def test_svmlight_as_people_type_it(read, save):
    frame = read(save("  +1\t3:1  1:2e0 # why\r\n\r\n-1\r\n0 2:.5", "data.libsvm"))
    assert frame["y"].to_list() == [1, -1, 0]
    assert entries(frame) == [[(3, 1), (1, 2)], [], [(2, 0.5)]]
    assert read(save("", "empty.svm")).schema == frame.schema


@pytest.mark.parametrize(
    "line",
    [
        "1 3",
        "1 3:",
        "1 :3",
        "2:1 3:1",
        "1,2 3:1",
        "1 -1:2",
        "1 9999999999:1",
        "1 2:nan",
        "1 2:3:4",
        "1 :",
        "1 ::2",
    ],
)
def test_bad_svmlight(line, read, save):
    with pytest.raises(DataError, match=f"line 201 of .*'{line}'"):
        read(save("1 1:1\n" * 200 + line + "\n1 1:1\n", "data.svm"))


def test_many_small_files_are_pooled_yet_named_in_messages(tmp_path):
    for number in range(40):
        rows = "".join(f"{x},{3 * x + number % 2},g{number % 2}\n" for x in range(1, number % 7))
        (tmp_path / f"{number:02}.csv").write_text(f"x,y,g\n,1,g0\n{rows}")
    model = fit("y ~ x + g", tmp_path / "*.csv")
    assert model.coef == pytest.approx([0, 3, 1], abs=1e-12)
    assert model.n_dropped == 40
    (tmp_path / "23.csv").write_text("g,y,x\ng0,1,\ng0,2,2\ng1,3,0\n")
    with pytest.raises(DataError, match=r"row 3 of .*23\.csv"):
        fit("y ~ log(x) + g", tmp_path / "*.csv")
