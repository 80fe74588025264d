"""Sound Parquet files that Polars cannot read, or reads wrongly."""

import datetime
import subprocess
import sys
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import leastwise as lw
from leastwise import fit
from leastwise.sources import sheet

ROWS = 50


@pytest.fixture(params=["whole", "in parts"])
def write(request, tmp_path, monkeypatch):
    """Writes a column beside a row number. Parts of 16 rows cut across the row groups of 7."""
    if request.param == "in parts":
        monkeypatch.setattr(sheet, "_BLOCK_ROWS", 2)
        monkeypatch.setattr(sheet, "_FEWEST_ROWS", 2)

    def write(column, **choices):
        table = pa.table({"n": range(len(column)), "x": column})
        pq.write_table(table, path := tmp_path / "data.parquet", row_group_size=7, **choices)
        return path

    return write


@pytest.mark.parametrize("year", [1, 1600, 2300, 9999])
def test_far_dates_in_96_bits(write, year):
    times = [datetime.datetime(2020, 1, 1) + datetime.timedelta(n) for n in range(ROWS)]
    times[20] = datetime.datetime(year, 12, 31)
    path = write(pa.array(times), use_deprecated_int96_timestamps=True, store_schema=False)
    days = [(time - datetime.datetime(1970, 1, 1)).days for time in times]
    expected = fit("n ~ x", {"n": range(ROWS), "x": days})
    assert fit("n ~ x", path).coef == pytest.approx(expected.coef, rel=1e-9)


@pytest.mark.parametrize(
    ("dtype", "choices"),
    [
        (pa.decimal256(76, 38), {}),
        (pa.decimal256(76, 38), {"store_schema": False}),
        (pa.decimal256(20, 2), {"store_schema": False}),
        (pa.decimal128(7, 2), {"use_dictionary": False, "use_byte_stream_split": ["x"]}),
    ],
)
def test_decimals(write, read, dtype, choices, capfd):
    column = pa.array([Decimal(n * 77) / 100 for n in range(ROWS)], dtype)
    for data in write(column, **choices), pa.table({"n": range(ROWS), "x": column}):
        assert read(data).rows() == [(n, n * 77 / 100) for n in range(ROWS)]
    assert capfd.readouterr().err == ""


def test_wide_whole_decimals_keep_their_digits(write):
    ids = pa.array([Decimal(10**30 + n % 5) for n in range(ROWS)], pa.decimal256(76, 0))
    assert len(fit("n ~ C(x)", write(ids)).coef) == 5


def test_text_stored_as_bytes(write, read):
    towns = ["Århus", "Ely", None, "Rye", "Ely"] * 10
    column = pa.array([town and town.encode() for town in towns], pa.binary())
    for data in write(column), pl.DataFrame({"n": range(ROWS), "x": column}):
        assert read(data, ["x"])["x"].to_list() == towns
        assert fit("n ~ 1", data, where="x != 'Ely'").n_obs == 20


def test_bytes_that_are_no_text_stay_distinct(write):
    ids = pa.array([bytes([255, n % 5]) + b"id" for n in range(ROWS)], pa.binary(4))
    assert len(fit("n ~ x", write(ids)).coef) == 5


def test_a_plain_file_needs_no_pandas(tmp_path):
    """Nor does finding pandas' index among the file's notes."""
    frame = pd.DataFrame({"y": [1.0, 3, 5, 8], "x": list("abab")}, index=[9, 4, 6, 1])
    frame.to_parquet(path := tmp_path / "data.parquet")
    program = (
        "import sys, leastwise; model = leastwise.fit('y ~ .', sys.argv[1]);"
        "print(len(model.coef), 'pandas' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert printed.split() == ["2", "False"]


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc"])
def test_an_enum_keeps_its_order(tmp_path, write):
    sizes = pl.Series(["S", "L", "S", "L"], dtype=pl.Enum(["S", "M", "L"]))
    path = tmp_path / ("data.parquet" if write == "write_parquet" else "data.arrow")
    getattr(pl.DataFrame({"y": [1.0, 3, 2, 6], "size": sizes}), write)(path)
    assert lw.fit("y ~ size", path).terms == ["Intercept", "size[T.L]"]


def test_integers_of_128_bits_are_read(tmp_path):
    ids = pl.Series([2**100, 2**100 + 1] * 2, dtype=pl.Int128)
    pl.DataFrame({"y": [1.0, 3, 2, 6], "id": ids}).write_parquet(path := tmp_path / "data.parquet")
    assert lw.fit("y ~ C(id)", path).coef == pytest.approx([1.5, 3])


@pytest.mark.parametrize("gaps", [slice(0, 300), slice(300, 600), slice(0, 900)])
def test_coded_text_with_a_row_group_of_gaps(tmp_path, read, gaps):
    texts = ["a", "b", "c"] * 300
    texts[gaps] = [None] * len(texts[gaps])
    table = pa.table({"n": range(900), "x": pa.array(texts, pa.string())})
    pq.write_table(table, path := tmp_path / "data.parquet", row_group_size=300)
    assert read(path).rows() == list(enumerate(texts))


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_short_text_stored_by_deltas(tmp_path, read, encoding):
    texts = ["a", "b", "c"] * 300
    table, path = pa.table({"n": range(900), "x": texts}), tmp_path / "data.parquet"
    pq.write_table(table, path, use_dictionary=False, column_encoding={"x": encoding})
    assert read(path).rows() == list(enumerate(texts))


def test_text_that_is_coded_in_the_first_row_group_alone(tmp_path, read):
    texts = ["a", "b"] * 1024 + [f"w{n}" for n in range(2048)]
    table, path = pa.table({"n": range(4096), "x": texts}), tmp_path / "data.parquet"
    with duckdb.connect() as database:
        database.register("texts", table)
        database.sql(f"COPY texts TO '{path}' (ROW_GROUP_SIZE 2048, PARQUET_VERSION V2)")
    assert read(path).rows() == list(enumerate(texts))
