import pickle
from datetime import UTC, datetime, timedelta

import pytest

from leastwise import DataError
from leastwise.sources import Kind, Want, as_source

pytestmark = pytest.mark.usefixtures("small_blocks")


def days(*fields):
    return (datetime(*fields, tzinfo=UTC) - datetime(1970, 1, 1, tzinfo=UTC)) / timedelta(days=1)


def test_missing_cells(column):
    gaps = ["", "NA", "?", "N/A", "#N/A", "NaN", "null", " NULL "]
    assert column(["1", "inf", *gaps]) == (Kind.NUMBER, [1, float("inf")] + [None] * 8)
    assert column(["None", "", "NA", "?", " a "]) == (Kind.TEXT, ["None", None, None, "?", "a"])
    assert column(["a", "NA"], keep_na=True) == (Kind.TEXT, ["a", "NA"])
    assert column(["1", "NA"], keep_na=True) == (Kind.NUMBER, [1, None])
    assert column(["", "NA"]) == (Kind.NUMBER, [None, None])


@pytest.mark.parametrize("others", [0, 600])
def test_invisible_differences_make_no_level(others, column):
    cells = ["São Paulo", "Sa\u0303o\u00a0Paulo\u200b"] + [f"a{n}" for n in range(others)]
    assert column(cells)[1][:2] == ["São Paulo"] * 2


def test_booleans(column):
    assert column(["TRUE", "f", "T", "False", "NA"]) == (Kind.BOOLEAN, [True, False] * 2 + [None])
    assert column(["yes", "No"]) == (Kind.TEXT, ["yes", "No"])


@pytest.mark.parametrize(
    ("early", "late", "kind", "last"),
    [
        ("1", "a", Kind.TEXT, "a"),
        ("", "a", Kind.TEXT, "a"),
        ("", "2.5", Kind.NUMBER, 2.5),
        ("", "true", Kind.BOOLEAN, True),
        ("F", "M", Kind.TEXT, "M"),
        ("01/02/2024", "01/13/2024", Kind.DATE, days(2024, 1, 13)),
        ("2024-01-02", "13/01/2024", Kind.DATE, days(2024, 1, 13)),
    ],
)
def test_later_rows_overturn_a_guess(early, late, kind, last, column):
    found, values = column([early] * 3000 + [late] * 4000)
    assert (found, values[-1], len(values)) == (kind, last, 7000)


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        (["1"] * 3000 + ["n.d."], "3,001"),
        (["n.d."] * 3000 + ["1"] * 4000, "1"),
        (["1", "n.d.", "2"], "2"),
    ],
)
def test_a_mostly_numeric_column_must_be_wholly_so(cells, row, column):
    with pytest.raises(DataError, match=f"'x' .* row {row} of .*'n.d.'.\n.*--missing") as caught:
        column(cells)
    assert caught.type is DataError
    assert column(cells, missing="n.d.")[0] is Kind.NUMBER
    assert column(cells, Want.LABEL) == (Kind.TEXT, cells)


def test_a_run_of_numbers_in_text(column):
    cells = ["a"] * 3000 + ["1"] * 6000 + ["b"] * 4000
    assert column(cells) == (Kind.TEXT, cells)


def test_files_that_disagree(read, save):
    paths = [save("x\n1\n", "1.csv"), save("x\na\nb\n", "2.csv")]
    assert read(paths)["x"].to_list() == ["1", "a", "b"]


def test_a_contradiction_survives_pickling(save):
    table = as_source(save("x\n" + "1\n" * 3000 + "a\n")).open({"x": Want.ANY}, None)
    with pytest.raises(DataError) as caught:
        list(table.chunks)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.column) == (str(caught.value), caught.value.column)


def test_wanted_numbers_never_need_a_restart(save):
    path = save("n,x,y\n" + "0,,1\n" * 3000 + "0,1970-01-03,a\n" * 4000)
    *_, last = as_source(path).open({"x": Want.NUMBER}, None).chunks
    assert last.frame["x"][-1] == 2
    with pytest.raises(DataError, match="must hold numbers, but row 3,001") as caught:
        list(as_source(path).open({"y": Want.NUMBER}, None).chunks)
    assert caught.type is DataError


def test_labels(column):
    assert column(["2", "2.0", "NA"], Want.LABEL) == (Kind.NUMBER, [2, 2, None])
    long = ["1"] * 3000 + [str(2**53), str(2**53 + 1)]
    assert column(long, Want.LABEL) == (Kind.TEXT, long)
    assert column(["02", "T"], Want.TEXT) == (Kind.TEXT, ["02", "T"])


@pytest.mark.parametrize(
    ("cell", "fields"),
    [
        *(
            (cell, (2024, 3, 15))
            for cell in (
                *("2024-03-15", "2024/3/15", "2024.03.15", "15/03/2024", "3/15/2024", "15.3.2024"),
                *("15 Mar 2024", "15-MAR-2024", "15mar2024", "March 15th, 2024", "Mar. 15 2024"),
                *("Friday, 15 March 2024", "2024-03-15 00:00:00", "3/15/2024 12:00 AM"),
            )
        ),
        ("2024-03-15T18:30:00Z", (2024, 3, 15, 18, 30)),
        ("2024-03-15 18:30", (2024, 3, 15, 18, 30)),
        ("2024-03-15T18:30:01.250-05:30", (2024, 3, 16, 0, 0, 1, 250_000)),
        ("15/03/2024 6:30:00 pm", (2024, 3, 15, 18, 30)),
        ("1901-03-15 06:00:00", (1901, 3, 15, 6)),
        ("06:00", (1970, 1, 1, 6)),
        ("03/03/2024", (2024, 3, 3)),
    ],
)
def test_dates(cell, fields, column):
    assert column([cell, "NA"]) == (Kind.DATE, [pytest.approx(days(*fields), rel=1e-15), None])


def test_one_cell_settles_the_order_for_all(column):
    assert column(["01/02/2024", "13/02/2024"])[1][0] == days(2024, 2, 1)
    assert column(["01/02/2024", "02/13/2024"])[1][0] == days(2024, 1, 2)


@pytest.mark.parametrize("want", [Want.ANY, Want.NUMBER])
@pytest.mark.parametrize(
    "cells",
    [
        ["01/02/2024", "03/04/2024"],
        ["13/02/2024", "02/13/2024"],
        ["13/02/24"],
        ["5-Jan-24"],
    ],
)
def test_doubtful_dates_are_refused(cells, want, column):
    with pytest.raises(DataError, match="--date-format"):
        column(cells, want)


@pytest.mark.parametrize(
    ("cell", "date_format"),
    [
        ("01/02/24", "%d/%m/%y"),
        ("02/01/2024", "%m/%d/%Y"),
        ("20240201", "%Y%m%d"),
        ("2024-02", "%Y-%m"),
    ],
)
def test_date_format(cell, date_format, column):
    assert column([cell], date_format=date_format) == (Kind.DATE, [days(2024, 2, 1)])
    assert column(["1.5"], date_format=date_format) == (Kind.NUMBER, [1.5])


def test_a_wrong_date_format_is_refused(column):
    for cell in ("02/13/2024", "01/02/24"):
        with pytest.raises(DataError, match="--date-format"):
            column([cell], date_format="%d/%m/%Y")


def test_a_dirty_date(column):
    with pytest.raises(DataError, match=r"holds dates, but row 3 .*'soon'"):
        column(["2024-01-01", "2024-01-02", "soon"])
    for cell in ("2024-02-30", "13:00 pm"):
        with pytest.raises(DataError, match=f"'{cell}'.\n.* or none"):
            column(["2024-01-01", cell])
