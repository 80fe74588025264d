"""A last row of totals is noticed in every source, however it is split."""

import io
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from leastwise import DataError, LeastwiseWarning, fit
from leastwise.sources import sheet, totals

RNG = np.random.default_rng(0)


def table(rows, label="Total, all regions"):
    body = pl.DataFrame({"region": "north", "x": RNG.integers(1, 50, rows)})
    body = body.with_columns(y=RNG.normal(size=rows).round(2))
    return pl.concat([body, body.sum().with_columns(region=pl.lit(label))])


def saved(write, name):
    return lambda frame, folder: write(frame, folder / name) or folder / name


def piped(frame, folder):
    sys.stdin.buffer = io.BytesIO(frame.write_csv().encode())
    return "-"


SOURCES = {
    "polars": lambda frame, _: frame,
    "lazy": lambda frame, _: frame.lazy(),
    "pandas": lambda frame, _: frame.to_pandas(),
    "index": lambda frame, _: frame.to_pandas().set_index("region"),
    "dict": lambda frame, _: frame.to_dict(as_series=False),
    "arrow": lambda frame, _: frame.to_arrow(),
    "csv": saved(pl.DataFrame.write_csv, "a.csv"),
    "pipe": piped,
    "parquet": saved(pl.DataFrame.write_parquet, "a.parquet"),
    "feather": saved(pl.DataFrame.write_ipc, "a.feather"),
    "json": saved(pl.DataFrame.write_ndjson, "a.jsonl"),
    "stata": saved(lambda frame, path: frame.to_pandas().to_stata(path), "a.dta"),
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(sheet, "_BLOCK_ROWS", 20)
    monkeypatch.setattr(sheet, "_FEWEST_ROWS", 20)
    monkeypatch.setattr(sys, "stdin", type("Input", (), {})())


@pytest.mark.parametrize("rows", [5, 320, 345])  # of 320, the totals are a part by themselves
@pytest.mark.parametrize("source", SOURCES)
def test_a_labelled_row_is_refused(source, rows, tmp_path):
    with pytest.raises(DataError, match=f"row {rows + 1} .* labelled 'Total, all regions'"):
        fit("y ~ x", SOURCES[source](table(rows), tmp_path))


@pytest.mark.parametrize("label", ["Total", "Total 2024", "Average"])
def test_a_label_among_dates_is_no_gap(label, read, save):
    with pytest.raises(DataError, match="sums up others, delete it"):
        read(save(f"day,x\n2024-01-01,1\n2024-01-02,2\n2024-01-03,4\n{label},7\n"))


def test_a_row_with_no_label_gets_a_warning():
    for data in table(345, "north"), table(345).iter_slices(50):
        with pytest.warns(LeastwiseWarning, match="row 346 .* looks like a row of totals"):
            fit("y ~ x", data)


@pytest.mark.parametrize("source", ["polars", "csv"])
def test_a_last_row_that_is_only_large_or_only_called_all(source, tmp_path):
    body = table(345)[:-1]
    for last in ("all", 10**6, 10.0**6), ("all", 3, 0.5), ("average", 25, 0.1):
        frame = pl.concat([body, pl.DataFrame([last], body.schema, orient="row")])
        assert fit("y ~ x", SOURCES[source](frame, tmp_path)).n_obs == 346


def test_the_end_of_a_part_is_no_last_row():
    first = table(159)
    assert fit("y ~ x", pl.concat([first, first[:-1]])).n_obs == 319


def test_ordinary_rows_are_not_summed(monkeypatch):
    """Not even where a column rises to its last row."""
    monkeypatch.delattr(totals, "_sums")
    rising = pd.DataFrame({"t": np.arange(345), "y": np.exp(np.arange(345) / 50)})
    assert fit("y ~ t", rising).n_obs == 345
