"""Files as other programs save them."""

import datetime as dt
import gzip
import json
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter

from leastwise import DataError, fit
from leastwise.sources import Want, scan, sheet
from leastwise.sources.readers import jsonlines, readstat

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": RNG.normal(size=80),
        "size": pd.Categorical(RNG.choice(["s", "m", "l"], 80), ["s", "xs", "m", "l"]),
        "floor": pd.Categorical(RNG.choice([2, 10, 1], 80)),
        "month": pd.PeriodIndex.from_ordinals(RNG.integers(600, 640, 80), freq="M"),
        "band": pd.arrays.IntervalArray.from_tuples([(0, 2), (2, 10)] * 40),
        "seen": pd.to_datetime(RNG.integers(0, 10**8, 80), unit="s", utc=True).tz_convert("+05:30"),
    },
    index=pd.Index(RNG.permutation(80), name="id"),
)


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(sheet, "_BLOCK_ROWS", 4)
    monkeypatch.setattr(sheet, "_FEWEST_ROWS", 4)
    monkeypatch.setattr(readstat, "_CELLS_AT_ONCE", 6)
    monkeypatch.setattr(jsonlines, "BLOCK_BYTES", 40)


def assert_same_model(formula, data, frame):
    found, right = fit(formula, data), fit(formula, frame)
    assert dict(zip(found.terms, found.coef, strict=True)) == pytest.approx(
        dict(zip(right.terms, right.coef, strict=True))
    )
    assert found.predict(frame) == pytest.approx(right.predict(data))


@pytest.mark.parametrize("columns", [list(FRAME), ["y", "month", "band"], ["y", "seen"]])
@pytest.mark.parametrize("name", ["data.parquet", "data.feather"])
def test_a_pandas_frame_and_its_file_fit_alike(name, columns, tmp_path):
    frame, path = FRAME[columns], tmp_path / name
    frame.to_parquet(path, row_group_size=9) if "parquet" in name else frame.to_feather(path)
    assert_same_model("y ~ .", path, frame)
    assert fit("y ~ id", path).terms == ["Intercept", "id"]


def test_bins_keep_their_order(tmp_path):
    frame = FRAME[["y"]].assign(bin=pd.cut(np.arange(80), [-1, 5, 10, 100]))
    frame.to_feather(path := tmp_path / "data.feather")
    assert fit("y ~ bin", path).terms == ["Intercept", "bin[T.(5, 10]]", "bin[T.(10, 100]]"]


def test_a_pandas_frame_in_another_library():
    right = fit("y ~ .", FRAME)
    assert fit("y ~ .", pa.table(FRAME)).coef == pytest.approx(right.coef)
    odd = FRAME[["y", "month", "band"]].reset_index(drop=True)
    for data in (pl.DataFrame(pa.table(odd)), pl.DataFrame(pa.table(odd)).lazy()):
        assert fit("y ~ .", data).coef == pytest.approx(fit("y ~ .", odd).coef)


@pytest.mark.parametrize("ending", ["", "/floor*", "/**/*.parquet"])
def test_partition_columns(ending, tmp_path):
    frame = FRAME[["y", "floor"]].assign(town=["a b", "c/d"] * 40, year=[1, 2, 2, 5] * 20)
    frame.to_parquet(folder := tmp_path / "run=1" / "t", partition_cols=["floor", "town", "year"])
    (folder / "_SUCCESS").touch()
    found, right = fit("y ~ .", f"{folder}{ending}"), fit("y ~ .", frame)
    assert found.terms == right.terms
    assert found.coef == pytest.approx(right.coef)


def test_a_partition_of_gaps(read, tmp_path):
    frame = pl.DataFrame({"x": [1, 2, 3], "sex": ["F", "M", None]})
    frame.write_parquet(tmp_path, partition_by="sex")
    assert read(tmp_path).rows() == frame.rows()
    frame.to_pandas().to_parquet(tmp_path / "_other", partition_cols=["sex"])
    assert read(tmp_path / "_other", ["sex"])["sex"].to_list() == ["F", "M", None]
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "0.json").touch()
    with pytest.raises(DataError, match="deleted rows"):
        read(tmp_path)


SURVEY = pd.DataFrame(
    {
        "age": [20.0, 99, 31, 45, np.nan],
        "mood": [3.0, 1, 2, 1, 3],
        "town": ["a", "NA", "", "é", "a"],
        "day": [dt.date(1970, 1, day) for day in range(1, 6)],
    }
)
LABELS = {"mood": {1: "sad", 2: "fine", 3: "glad"}, "age": {99: "refused"}}
SURVEY_ROWS = [
    (20, "glad", "a", 0),
    (None, "sad", "NA", 1),
    (31, "fine", None, 2),
    (45, "sad", "é", 3),
    (None, "glad", "a", 4),
]


@pytest.mark.parametrize("name", ["data.sav", "data.zsav", "data.dta"])
def test_labels_and_missing_codes(name, read, tmp_path):
    path, labels = tmp_path / name, {"variable_value_labels": LABELS}
    if name == "data.dta":
        frame = SURVEY.assign(age=[20, "a", 31, 45, None])
        pyreadstat.write_dta(frame, path, missing_user_values={"age": ["a"]}, **labels)
    else:
        compress = name == "data.zsav"
        pyreadstat.write_sav(
            SURVEY, path, compress=compress, missing_ranges={"age": [99]}, **labels
        )
    frame = read(path)
    assert (frame.rows(), read.table.types["mood"].order) == (SURVEY_ROWS, ("sad", "fine", "glad"))
    assert read.table.warnings == []
    [part] = pickle.loads(pickle.dumps(read.table.chunks.parts))
    assert sum(map(len, part.read(0))) == 5
    assert read(path, ["mood"], Want.NUMBER)["mood"].to_list() == [3, 1, 2, 1, 3]
    assert read(path, ["mood"], Want.TEXT)["mood"].to_list() == frame["mood"].to_list()
    assert read(scan(path, missing="fine"), ["mood"])["mood"].null_count() == 1


def test_a_label_among_numbers(read, tmp_path):
    pyreadstat.write_sav(SURVEY, path := tmp_path / "data.sav", variable_value_labels=LABELS)
    assert read(path, ["age"])["age"][1] == 99
    assert "'refused'. If that is a gap, pass --missing 99" in str(read.table.warnings[0])
    assert read(scan(path, missing=99), ["age"])["age"].to_list() == [20, None, 31, 45, None]
    assert read.table.warnings == []
    assert read(path, ["age"], Want.LABEL)["age"].to_list() == ["20", "refused", "31", "45", None]


def test_stata_as_pandas_writes_it(tmp_path):
    frame = FRAME[["y", "size"]]
    frame.to_stata(path := tmp_path / "data.dta", write_index=False)
    assert_same_model("y ~ .", path, frame)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(DataError, match="cut off"):
        fit("y ~ .", path)


def test_sas_transport(read, tmp_path, monkeypatch):
    pyreadstat.write_xport(SURVEY[["mood", "day"]], path := tmp_path / "data.xpt")
    assert read(path).rows() == [(3, 0), (1, 1), (2, 2), (1, 3), (3, 4)]
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match=r"SAS file(?s:.*)\[readstat\]"):
        read(path)


def test_text_with_a_statistical_suffix(read, save):
    assert read(save("a,b\n1,2\n", "data.dta")).rows() == [(1, 2)]


RECORDS = [
    {"x": 0.1 + 0.2, "g": "NA", "b": True, "d": "1970-01-03", "more": {"a": [1]}},
    {"g": "é", "x": float("nan"), "b": False},
    {"x": 3, "g": None, "b": None, "d": "1970-01-01"},
]


@pytest.mark.parametrize("name", ["data.jsonl", "data.ndjson.gz", "data.txt"])
def test_json_lines(name, read, save):
    text = "\r\n\r\n".join(map(json.dumps, RECORDS)).encode()
    path = save(gzip.compress(text) if name.endswith("gz") else text, name)
    rows = [(0.1 + 0.2, "NA", True, 2), (None, "é", False, None), (3, None, None, 0)]
    assert read(path, ["x", "g", "b", "d"]).rows() == rows
    with pytest.raises(DataError, match=r"'more' .* lists or records"):
        read(path, ["more"])


def test_json_keys_and_marks(read, save, monkeypatch):
    monkeypatch.undo()
    path = save('{"x": 1}\n' * 40_000 + '{"late": 2}\n', "data.jsonl")
    assert read(path, ["late"])["late"].sum() == 2
    path = save('{"x": 1.125}\n{"x": "2,5"}\n{"x": 1.125}\n', "data.jsonl")
    assert read(scan(path, decimal=","))["x"].to_list() == [1.125, 2.5, 1.125]


@pytest.mark.parametrize("line", ['{"x": 1', "[1]", '[{"x": 1}]', '{"x": 1},'])
def test_a_bad_json_line_is_named(line, read, save):
    with pytest.raises(DataError, match=r"line 21 of (?s:.*)JSON Lines"):
        read(save('{"x": 1}\n' * 20 + line, "data.jsonl"))


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize("shown", ["hh:mm:ss", "[h]:mm", "mm:ss"])
def test_a_workbooks_times_count_days(shown, from_1904, read, tmp_path):
    values = [0.25, 1.5, 0.0, 2.0]
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx", {"date_1904": from_1904}) as book:
        page = book.add_worksheet()
        page.write(0, 0, "t")
        page.write_column(1, 0, values, book.add_format({"num_format": shown}))
    assert read(path)["t"].to_list() == values


def test_times_that_all_exceed_a_day(read, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["t", 1.5, 3], book.add_format({"num_format": 20}))
    assert read(path)["t"].to_list() == [1.5, 3]


def test_merged_cells(read, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        page = book.add_worksheet()
        page.merge_range(0, 1, 0, 2, "A title")
        page.write_row(1, 1, ["g", "x"])
        page.write_column(2, 2, [1, 2, None, 3, 4])
        page.merge_range(2, 1, 5, 1, "a")
    assert read(path, ["g", "x"]).rows() == [("a", 1), ("a", 2), ("a", 3), (None, 4)]


def test_merged_cells_of_an_open_document(read, tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'  # noqa: E501

    def row(*cells, times=1):
        margin = '<table:table-cell table:number-columns-repeated="2"/>'
        start = f'<table:table-row table:number-rows-repeated="{times}">'
        return f"{start}{margin}{''.join(cells)}</table:table-row>"

    covered, spans = "<table:covered-table-cell/>", 'table:number-rows-spanned="{}"'.format
    other = row(cell("title", spans(9)))
    rows = row(times=2) + row(cell("g"), cell("x")) + row(cell("a", spans(3)), cell(1))
    rows += row(covered, cell(2), times=2) + row("<table:table-cell/>", cell(3))
    sheets = "".join(
        f'<table:table table:name="{name}">{body}</table:table>'
        for name, body in [("other", other), ("data", rows)]
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f"<office:document {spaces}>{sheets}</office:document>")
    assert read(path, ["g", "x"]).rows() == [("a", 1), ("a", 2), ("a", 2), (None, 3)]


@pytest.mark.parametrize("separator", ["\t", " ", ","])
def test_row_names_without_quotes(separator, read, save):
    text = "a,b\n1,5,x\n2,6,y\n3,7,z\n".replace(",", separator)
    assert read(save(text), ["a", "b"]).rows() == [(5, "x"), (6, "y"), (7, "z")]
    assert "row names" in str(read.table.warnings[0])


@pytest.mark.parametrize("separator", ["\t", " ", ";", ","])
@pytest.mark.parametrize("names", [("Fiat", "Saab", "Kia"), (12, 3, 40)])
def test_row_names_that_do_not_count_the_rows(names, separator, read, save):
    text = "a,b\n{},5.5,x\n{},6,y\n{},7,z\n".format(*names).replace(",", separator)
    assert read(save(text), ["a", "b"]).rows() == [(5.5, "x"), (6, "y"), (7, "z")]


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n4,5,x\n2,6,y\n9,7,z\n",
        "a,b\n4,500.5,x\n2,600,y\n9,700,z\n",
        "a,b\n4,Ely,UK\n2,Rye,UK\n9,Ys,FR\n",
        "a\tb\n0.4\t5\tx\n0.2\t6\ty\n0.9\t7\tz\n",
    ],
)
def test_a_further_cell_that_may_be_no_row_name(text, read, save):
    with pytest.raises(DataError, match=r"has 3 cells(?s:.*)row names, add one"):
        read(save(text), ["a"])
    assert read(save("name" + text[1] + text), ["a"]).height == 3


def test_a_colon_between_date_and_time(column):
    assert column(["02JAN1970:06:00:00", "03/Jan/1970:13:00:00 +0100"])[1] == [1.25, 2.5]


def test_a_row_of_means(read, save):
    rows = "g,x\na,1\nb,2\nAverage,4\n"
    assert read(save(rows)).height == 3
    for ending in ("Mean,2.33\n", "Total,7\nAverage,2.3333\n"):
        with pytest.raises(DataError, match="sums up the rows above"):
            read(save(rows + ending))
