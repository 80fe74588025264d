import itertools
import pickle
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from leastwise import DataError, UsageError
from leastwise.sources import Kind, Want, as_source

COLUMNS = {
    "x": [1.5, float("nan"), None],
    "n": [1, 2, 3],
    "g": [" a", "NA", None],
    "b": [True, None, False],
    "d": [date(1970, 1, 2), None, date(1969, 12, 31)],
}
ROWS = [(1.5, 1, "a", True, 1), (None, 2, "NA", None, None), (None, 3, None, False, -1)]
FRAME = pl.DataFrame(COLUMNS)
KINDS = {
    "dict": lambda: COLUMNS,
    "arrays": lambda: {name: np.array(values) for name, values in COLUMNS.items()},
    "polars": lambda: FRAME,
    "lazy": FRAME.lazy,
    "pandas": lambda: pd.DataFrame(COLUMNS, index=[7, 7, 7]),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas on arrow": lambda: FRAME.to_pandas(use_pyarrow_extension_array=True),
    "dict of series": lambda: dict(pd.DataFrame(COLUMNS, index=[2, 1, 0]).items()),
    "arrow reader": lambda: FRAME.to_arrow().to_reader(1),
    "arrow": FRAME.to_arrow,
    "duckdb": lambda: duckdb.connect().from_arrow(FRAME.to_arrow()),
    "list": lambda: [FRAME[:1], FRAME[1:]],
    "iterator": lambda: iter([FRAME[:0], FRAME[:1].to_pandas(), FRAME[1:, ::-1]]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_data_reads_alike_twice(kind, read):
    assert read(KINDS[kind](), batch_rows=2).rows() == ROWS
    kinds = [one.kind for one in read.table.types.values()]
    assert kinds == ["number", "number", "text", "boolean", "date"]
    assert [row for chunk in read.table.chunks for row in chunk.frame.rows()] == ROWS


def test_scalars_make_one_row(read):
    assert read({"x": np.float32(2), "g": "a", 0: None}).rows() == [(2, "a", None)]
    assert read({"x": range(2), "g": "a"}).rows() == [(0, "a"), (1, "a")]


def test_numbers_are_neither_copied_nor_changed(read):
    values = np.arange(5.0)
    frame = pd.DataFrame({"x": values, "gap": [np.nan] * 5, "unread": [object()] * 5}, copy=False)
    before = frame.copy()
    assert np.shares_memory(read(frame, ["x", "gap"])["x"].to_numpy(), values)
    pd.testing.assert_frame_equal(frame, before)


def test_stored_types(read):
    frame = pd.DataFrame(
        {
            0: np.array([0.1], np.float32),
            "big-endian": np.array([3], ">i4"),
            "decimal": [Decimal("0.1")],
            "zoned": pd.to_datetime(["1970-01-02 07:00+01:00"]),
            "seconds": np.array(["1970-01-02T06:00:00"], "M8[s]"),
            "period": pd.period_range("1970-02", periods=1, freq="M"),
            "span": [timedelta(hours=36)],
            "object": pd.Series([datetime(1970, 1, 2, 6)], dtype=object),
            "Unnamed: 0": [0],
        }
    )
    assert read(frame).rows() == [(float(np.float32(0.1)), 3, 0.1, 1.25, 1.25, 31, 1.5, 1.25)]


@pytest.mark.parametrize("ordered", [True, False])
def test_categories_keep_their_order(ordered, read):
    levels = pd.Categorical(["lo", None, "hi "], ["lo", "mid", "hi "], ordered)
    frame = read(pd.DataFrame({"g": levels, "k": pd.Categorical([2.0, 10.0, None])}))
    assert frame.dtypes == [pl.Enum(["lo", "mid", "hi"]), pl.Enum(["2", "10"])]
    assert frame.rows() == [("lo", "2"), (None, "10"), ("hi", None)]


def test_numbers_as_text_and_labels(read):
    assert read({"x": [2.0, 2.5, np.nan]}, want=Want.TEXT)["x"].to_list() == ["2", "2.5", None]
    ids = [2**53, 2**53 + 1]
    assert read({"x": np.array(ids)}, want=Want.LABEL)["x"].to_list() == list(map(str, ids))


def test_text_that_holds_numbers(read):
    assert read({"x": [1, "2.5", "?", "NA"]})["x"].to_list() == [1, 2.5, None, None]
    assert read.table.warnings == []
    read({"x": ["1", "2"]})
    assert "stored as text" in str(read.table.warnings[0])
    with pytest.raises(DataError, match="row 3 of the data has 'x'"):
        read(pd.DataFrame({"x": [1, 2.5, "x"]}))


def test_large_frames_come_in_parts(read):
    frame = read(pd.DataFrame({"x": np.arange(1_200_000), "y": 0}), ["x"])
    assert np.array_equal(frame["x"], np.arange(1_200_000))
    first, second = pickle.loads(pickle.dumps(read.table.chunks.parts))
    chunk = next(second.read(sum(map(len, first.read(0)))))
    assert chunk.frame["x"][0] == chunk.first_row == chunk.position


def test_a_generator_may_reuse_its_array(read):
    def frames(buffer):
        for value in range(3):
            buffer[:] = value
            yield {"x": buffer}

    assert read(frames(np.zeros(2)))["x"].to_list() == [0, 0, 1, 1, 2, 2]


def test_an_endless_stream_keeps_only_its_head():
    frames = ({"x": np.full(50_000, number)} for number in itertools.count())
    [part] = as_source(frames, rereadable=False).open({"x": Want.ANY}, None).chunks.parts

    def firsts(count):
        return [chunk.frame["x"][0] for chunk in itertools.islice(part.read(0), count)]

    assert firsts(4) == [0, 1, 2, 3]
    assert firsts(20) == list(range(20))
    with pytest.raises(DataError, match="only once"):
        firsts(20)
    assert not part.can_be_sent


def test_an_endless_stream_has_its_kinds_settled_by_its_head():
    frames = ({"x": [None] * 50_000} if n < 2 else {"x": ["a"] * 50_000} for n in itertools.count())
    table = as_source(frames, rereadable=False).open({"x": Want.ANY}, None)
    assert table.types["x"].kind is Kind.TEXT


@pytest.mark.parametrize("data", [FRAME[:0], FRAME[:0].lazy(), FRAME[:0].to_arrow(), {"x": []}])
def test_no_rows_still_make_a_chunk(data, read):
    assert read(data, ["x"]).schema == {"x": pl.Float64}


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (np.zeros((2, 2)), UsageError, "fit_arrays"),
        (None, UsageError, "NoneType"),
        ([1, 2], UsageError, "item of type int"),
        (iter([]), DataError, "no frames"),
        ({"x": [1], "y": [1, 2]}, DataError, "'y' has 2 values"),
        ({"x": np.zeros((2, 2))}, DataError, "shape"),
        (pl.DataFrame({"x": [[1]]}), DataError, "lists"),
        ([{"x": [1]}, {"y": [1]}], DataError, "frame 2 of the data has no column 'x'"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), DataError, "both called"),
    ],
)
def test_bad_data(data, error, message, read):
    with pytest.raises(error, match=message):
        read(data, ["x"])


def test_pandas_without_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd; from leastwise.sources import *\n"
        "f = pd.DataFrame({'s': ['a', None], 'i': pd.array([None, 1])})\n"
        "f['t'] = pd.to_datetime([0, None])\n"
        "f['c'] = f.s.astype('category')\n"
        "[chunk] = as_source(f).open(dict.fromkeys(f, Want.ANY), None).chunks\n"
        "print(chunk.frame.rows())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[('a', None, 0.0, 'a'), (None, 1.0, None, None)]", done.stderr
