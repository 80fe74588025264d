"""Other libraries' data, as those libraries really behave."""

import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather
import pytest

from leastwise import DataError, LeastwiseError, fit
from leastwise.sources.readers import frames

LINE = {"y": [1.0, 3, 5, 7], "x": [0, 1, 2, 3]}
ODD = pa.table(
    {
        "zoned": pa.array([0, 86400, 2 * 86400, 3 * 86400], pa.timestamp("s", "+05:30")),
        "span": pa.array([(1, 1, 1)] * 4, pa.month_day_nano_interval()),
        "runs": pc.run_end_encode(pa.array([0, 1, 2, 3])),
        **LINE,
    }
)


@pytest.mark.parametrize("form", ["table", "reader", "batches", "feather", "dict"])
def test_a_column_matters_only_if_it_is_used(form, tmp_path, capfd):
    pyarrow.feather.write_feather(ODD, path := tmp_path / "data.feather")
    make = {
        "table": lambda: ODD,
        "reader": ODD.to_reader,
        "batches": lambda: iter(ODD.to_batches(2)),
        "feather": lambda: path,
        "dict": lambda: dict(zip(ODD.column_names, ODD.columns, strict=True)),
    }[form]
    for name in ("x", "zoned", "runs"):
        assert fit(f"y ~ {name}", make()).coef == pytest.approx([1, 2])
    assert fit("y ~ 1", LINE).predict(make()) == pytest.approx([4] * 4)
    with pytest.raises(DataError, match="month_day_nano_interval"):
        fit("y ~ span", make())
    assert capfd.readouterr().err == ""


def test_unused_columns_of_a_stream_are_let_go(read):
    held = []

    def batches():
        for _ in range(30):
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch({"x": pa.repeat(1.0, 1000), "unused": pa.repeat("a" * 999, 1000)})

    reader = pa.RecordBatchReader.from_batches(next(batches()).schema, batches())
    assert read(reader, ["x"]).height == 30_000
    assert max(held) - held[0] < 5 * 10**6


@pytest.mark.parametrize("formula", ["y ~ typo", "y ~ log(x - 5)", "y ~ (x"])
def test_a_fault_frees_the_connection(formula):
    connection = duckdb.connect()
    query = connection.sql("select range x, 2 * range y, interval 1 day i from range(5000000)")
    with pytest.raises(LeastwiseError) as caught:  # which keeps every frame of the call alive
        fit(formula, query)
    assert connection.sql("select 1").fetchall() == [(1,)], caught
    assert fit("y ~ x", query.limit(9)).coef == pytest.approx([0, 2], abs=1e-9)


def test_series_whose_indexes_disagree():
    frame = pd.DataFrame(LINE)
    data = {"y": frame.y, "x": frame.x[::-1]}
    with pytest.raises(DataError, match=r"'y' and 'x' have different indexes"):
        fit("y ~ x", data)
    assert fit("y ~ x", pd.DataFrame(data)).coef == pytest.approx([1, 2])
    assert fit("y ~ x", {k: v.array for k, v in data.items()}).coef == pytest.approx([7, -2])


def test_one_row_of_a_pandas_frame():
    frame = pd.DataFrame({"y": np.arange(8.0) ** 2, "k": [1, 2] * 4, "g": list("aaabbbba")})
    frame["day"] = pd.date_range("2024-01-01", periods=8)
    model = fit("y ~ C(k) + g + day", frame)
    assert model.predict(frame.iloc[3]) == pytest.approx(model.predict(frame)[3:4])


def test_a_lazy_frame_needs_no_unstable_call(read, monkeypatch):
    monkeypatch.delattr(pl.LazyFrame, "collect_batches")
    monkeypatch.setattr(frames, "part_rows", lambda width: 5)
    query = pl.LazyFrame({"x": range(40)}).filter(pl.col("x") % 2 == 1)
    assert read(query)["x"].to_list() == list(range(1, 40, 2))


FORKING = """
import multiprocessing, sys, leastwise as lw

def work(data):
    try:
        return round(lw.fit("y ~ x", data).coef[1])
    except lw.UsageError as error:
        return "'spawn'" in str(error)

if __name__ == "__main__":
    for method in ("fork", "fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map_async(work, [{"y": [1, 3, 5.1], "x": [0, 1, 2]}, "data.csv"]).get(60))
        work("data.csv")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="others do not fork")
def test_a_forked_worker_works_or_says_to_spawn(save, tmp_path):
    save("y,x\n1,0\n3,1\n5.1,2\n")
    script = [sys.executable, save(FORKING, "forking.py")]
    done = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[2, 2]", "[True, True]", "[2, 2]"], done.stderr
