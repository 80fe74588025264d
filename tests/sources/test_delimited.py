import csv
import gzip
import io
import os
import pickle
import subprocess
import sys
import threading
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from leastwise import DataError, LeastwiseError, UsageError, limits
from leastwise.sources import Want, as_source, scan, verbatim
from leastwise.sources.readers import delimited

NAMES = ["price", "area", "town"]
ROWS = [(1.5, 20.0, "Zürich"), (2.25, 31.0, "Évora"), (-4.0, 7.0, "Bath")]
CLEAN = "price,area,town\n1.5,20,Zürich\n2.25,31,Évora\n-4,7,Bath\n"
LINES = CLEAN.splitlines()
SMS = Path(__file__).parents[3] / "shared/data/sms_spam.tsv"


def each_line(change, lines=LINES):
    return "".join(change(line) + "\n" for line in lines)


def in_quotes(line):
    return '"' + line.replace(",", '","') + '"'


ALIKE = {
    "clean": CLEAN,
    "no last newline": CLEAN[:-1],
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "runs of spaces": each_line(lambda line: "  " + line.replace(",", "   ") + " "),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal comma": each_line(in_quotes).replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "mark and quotes": "\ufeff" + each_line(in_quotes),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "crlf and quotes": each_line(in_quotes).replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "rows of separators": CLEAN.replace("\n", '\n,,\n"","",""\n,\n'),
    "trailing empty columns": CLEAN.replace("\n", ",,\n"),
    "trailing separators below": LINES[0] + "\n" + each_line(lambda line: line + ",", LINES[1:]),
    "trailing separators above": CLEAN.replace("\n", ",,\n", 1),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "spaces around quotes": each_line(in_quotes).replace(",", " , "),
    "no-break spaces": CLEAN.replace(",", "\u00a0,"),
    "title": "price by town\nin thousand euros\n\n" + CLEAN,
    "padded title": 'price,,\n"Sales, 2024",,\n,,\n' + CLEAN,
    "comments": "# price, area and town\n# it's 5\" wide\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "commented header": "# " + CLEAN.replace(",", " "),
    "pandas index": each_line(lambda line: line, ["," + LINES[0], *("0," + x for x in LINES[1:])]),
    "R table": '"price" "area" "town"\n"1" 1.5 20 "Zürich"\n"2" 2.25 31 "Évora"\n"3" -4 7 "Bath"\n',
    "R tsv": each_line(in_quotes).replace(",", "\t"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "zero-width spaces": CLEAN.replace("Bath", "\u200bBath"),
    "minus sign": CLEAN.replace("-", "−"),
    "leading zeros": CLEAN.replace(",7,", ",007,"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("variant", ALIKE)
def test_ordinary_variants_read_alike(variant, read, save):
    frame = read(save(ALIKE[variant], "data.txt"), expected=["price"], batch_rows=2)
    assert (frame.columns, frame.rows()) == (NAMES, ROWS)
    assert read.table.warnings == []


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "UTF8", "utf-8-sig"])
def test_encodings(encoding, read, save):
    assert read(scan(save(CLEAN.encode(encoding)), encoding=encoding)).rows() == ROWS


REFUSED = {
    "short row": (CLEAN.replace("31,", ""), r"row 2 of .*data.csv \(line 3\) has 2 cells"),
    "long row": (CLEAN.replace("Bath", "Bath,UK"), "row 3 .* has 4 cells"),
    "short and long": (CLEAN.replace(",Zürich", "").replace("Bath", "B,K"), "row 1 .* 2 cells"),
    "after blanks": (CLEAN.replace("\n", "\n\n") + "1,2\n", r"row 4 .*\(line 9\)"),
    "cut off": (CLEAN[:-6], "may be cut off"),
    "open quote": (CLEAN + '1,2,"Ba\nth', "quote opens in row 4"),
    "cut-off archive": (gzip.compress(CLEAN.encode())[:-9], "cut off"),
    "cp1252": (CLEAN.encode("cp1252"), "line 2 (?s:.*)--encoding"),
    "late cp1252": ((CLEAN * 1 + "1,2,a\n" * 20_000).encode() + b"1,2,\xe9\n", "line 20,005"),
    "utf-16": (CLEAN.encode("utf-16-le"), "--encoding"),
    "no header": (each_line(str, LINES[1:]), "no header"),
    "empty": ("", "is empty"),
    "repeated name": (CLEAN.replace("town", "price"), "columns 1 and 3 .* both called 'price'"),
    "repeated header": (CLEAN + CLEAN, "row 4 (?s:.*)header is repeated"),
    "comma or thousands": ("price;area\n1,250;3\n2,500;4\n", "--decimal ','"),
    "units": ("price,area\n5,10 m²\n6,20 m²\n", "no unit"),
    "percent": ("price,area\n5%,1\n6.5 %,2\n", "percent"),
    "totals": (CLEAN + "-0.25,58,Grand total\n", "row 4 .* labelled 'Grand total'"),
    "other separator": (CLEAN.replace(",", "~"), "--separator"),
    "misspelt": (CLEAN.replace("price", "prices"), "no column 'price'.\nDid you mean 'prices'"),
    "zip": (b"PK\x03\x04" + bytes(50), "zip archive"),
}


@pytest.mark.parametrize("fault", REFUSED)
@pytest.mark.parametrize("batch_rows", [None, 7])
def test_damaged_files_are_named(fault, batch_rows, read, save):
    content, message = REFUSED[fault]
    with pytest.raises(DataError, match=message):
        read(save(content), ["price", "area"], batch_rows=batch_rows)


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("row", ["5", "5,6,7"])
def test_ragged_rows_of_numbers(row, read, save):
    with pytest.raises(DataError, match=r"row 21 .*\(line 22\)"):
        read(save("a,b\n" + "1,2\n" * 20 + row + "\n3,4\n"))


@pytest.mark.parametrize("rows", ['1,"a,b"\n', '1,"a"\n2,"b",c,d\n', '1,"a",b,c\n2,"b"\n'])
def test_ragged_rows_whose_separators_add_up(rows, read, save):
    with pytest.raises(DataError, match=r"row 1 .* cells"):
        read(save("a,b,c\n" + rows + '3,"c",d\n'), ["a"])


def test_rows_of_hundreds_of_cells(read, save):
    lines = [",".join(f"v{n}" for n in range(300)), ",".join("1" * 300), ",".join("1" * 44)]
    assert read(save(each_line(str, lines[:2])), ["v0"]).item() == 1
    with pytest.raises(DataError, match="has 44 cells"):
        read(save(each_line(str, lines)), ["v0"])


def test_cells_padded_with_zero_bytes(read, save):
    assert read(save("a,b\nEly\0\0,1\nEly,2\0\n")).rows() == [("Ely", 1), ("Ely", 2)]


def test_doubtful_totals_get_a_warning(read, save):
    read(save("a,b\n" + "1,2\n" * 9 + "9,18\n"), batch_rows=2)
    assert ["row 10 " in warning.what for warning in read.table.warnings] == [True]
    read(save("a,b,c\n" + "1,2,x\n" * 9 + "3,1,Total\n"))
    assert "Total" in str(read.table.warnings[0])
    read(save("a,b,c\n" + "1,2,x\n" * 9 + "9,17,y\n"))
    assert read.table.warnings == []


def test_names_come_back_in_the_callers_spelling(read, save):
    path = save(" Price ,AREA,x,X,z,z,,\n1,2,3,4,5,6,,\n")
    assert as_source(path).header(["price", "X", "absent"]) == ["price", "AREA", "x", "X", "z"]
    assert read(path, ["X", "price"]).row(0, named=True) == {"X": 4, "price": 1}


def test_names_may_hold_separators(read, save):
    frame = read(save('price, EUR;"floor\narea";a|b\n1,5;2;3\n'), expected=["a|b"])
    assert frame.row(0, named=True) == {"price, EUR": 1.5, "floor\narea": 2, "a|b": 3}
    assert read(save("home town\nNew York\n"), ["home town"]).item() == "New York"


def test_unnamed_data_gets_a_warning(read, save):
    assert read(save("a,,c\n1,2,3\n")).columns == ["a", "c"]
    assert "column 2" in str(read.table.warnings[0])


def test_options_settle_what_is_ambiguous(read, save):
    path = save("a~b\n0~0\na~b\n1,250~'x~y'\n-999,0~NA\n-~-\n")
    options = {"separator": "~", "quote": "'", "decimal": ",", "skip": 2, "keep_na": True}
    frame = read(scan(path, missing=["-", -999], **options))
    assert frame.rows() == [(1.25, "x~y"), (None, "NA"), (None, None)]


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"separator": "ab"},
        {"quote": "''"},
        {"decimal": ";"},
        {"date_format": "dmy"},
        {"date_format": "%Q"},
        {"skip": -1},
        {"sheet": 1.5},
    ],
)
def test_bad_options(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        scan("data.csv", **options)


@pytest.mark.usefixtures("any_block_size")
def test_stray_quotes_are_text(read, save):
    frame = read(save('a,b\n1,5" nail\n2,"x" and y\n3,"p,\nq"\n4,"open\n5,"z"\n6,x^2\n'))
    assert frame["b"].to_list() == ['5" nail', '"x" and y', "p,\nq", '"open', "z", "x^2"]


def test_quotes_in_tab_separated_files(read, save):
    path = save('a\tb\n1\t"open\n2\tshut"\n3\t"say ""hi"""\n4\t"a" or "b"\n', "data.tsv")
    assert read(path)["b"].to_list() == ['"open', 'shut"', 'say "hi"', '"a" or "b"']
    path = save('a\tb\n1\t"x\ty"\n', "data.tsv")
    with pytest.raises(DataError, match="--quote"):
        read(path, ["a", "b"])
    assert read(scan(path, quote='"'))["b"].item() == "x\ty"


@pytest.mark.skipif(not SMS.exists(), reason="needs the SMS Spam Collection")
def test_text_messages(read):
    assert read(SMS).height == 5574


QUICK = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}


@settings(max_examples=60, **QUICK)
@given(
    st.lists(st.text('ab ,;"\n\té', max_size=70), min_size=1, max_size=12),
    st.sampled_from(",;|"),
    st.integers(5, 200),
)
def test_what_the_csv_module_writes_is_read_back(read, save, monkeypatch, cells, separator, size):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", size)
    text = io.StringIO()
    rows = [(cell, number * 7 % 5 + 1) for number, cell in enumerate(cells)]
    csv.writer(text, delimiter=separator).writerows([("text", "n"), *rows])
    frame = read(save(text.getvalue()), ["text", "n"], Want.VERBATIM)
    assert frame.fill_null("").rows() == [(cell, str(number)) for cell, number in rows]
    assert read(save(text.getvalue()), ["n"])["n"].to_list() == [number for _, number in rows]


@settings(max_examples=150, **QUICK)
@given(st.sampled_from(["", "a,b\n", "a b\n", "a\tb\n"]), st.text('ab1., ;"\n\r\t#', max_size=30))
def test_any_text_gives_rows_or_a_message(read, save, header, body):
    try:
        assert read(save(header + body), ["a"]).columns == ["a"]
    except LeastwiseError as error:
        assert "\n" in str(error)


@pytest.mark.parametrize("gap", ["", "NA\n"])
def test_numbers_are_correctly_rounded(gap, read, save):
    rng = np.random.default_rng(0)
    cells = [
        f"{rng.integers(10**18)}{rng.integers(10**9)}e{rng.integers(-330, 280)}"
        for _ in range(2000)
    ]
    cells += ["9007199254740993", "9007199254740993.0000001", "2.2250738585072011e-308"]
    frame = read(save("x\n" + gap + "\n".join(cells)))
    assert frame["x"].drop_nulls().to_list() == list(map(float, cells))


def test_a_column_both_parsed_and_verbatim(save):
    wanted = {"id": Want.NUMBER, verbatim("id"): Want.VERBATIM}
    [chunk] = as_source(save("id,x\n007,1\nNA,2\n")).open(wanted, None).chunks
    assert chunk.frame.rows() == [(7, "007"), (None, "NA")]


def test_files_with_columns_in_different_orders(save, tmp_path):
    save("a,b\n1,x\n2,y\n3,z\n", "1.csv"), save("a,b\n", "2.csv"), save("B;c;A\nw;0;4\n", "3.csv")
    table = as_source(str(tmp_path / "*.csv")).open({"a": Want.ANY, "b": Want.ANY}, 2)
    parts = pickle.loads(pickle.dumps(table.chunks.parts))
    assert [len(chunk) for part in parts for chunk in part.read(0)] == [2, 1, 0, 1]
    chunks = [(Path(c.origin).name, c.first_row, c.position, c.frame.rows()) for c in table.chunks]
    assert chunks == [
        ("1.csv", 0, 0, [(1, "x"), (2, "y")]),
        ("1.csv", 2, 2, [(3, "z")]),
        ("2.csv", 0, 3, []),
        ("3.csv", 0, 3, [(4, "w")]),
    ]


def test_absent_files(read, save, tmp_path):
    save(CLEAN, "sales[1].csv")
    assert read(tmp_path / "sales[1].csv").rows() == ROWS
    for name, message in [
        ("sales1.csv", "Did you mean"),
        ("*.tsv", "no file matches"),
        ("", "folder"),
    ]:
        with pytest.raises(DataError, match=message):
            read(tmp_path / name)


def test_a_change_between_passes_is_noticed(read, save):
    path = save(CLEAN)
    read(path)
    save(CLEAN + "1,2,x\n")
    with pytest.raises(DataError, match="changed"):
        list(read.table.chunks)


def test_a_line_has_a_limit(read, save, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 2**20)
    with pytest.raises(DataError, match="more than 1 MB"):
        read(save("a\n" + "x" * 2**21 + "\n"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_serves_two_passes(read, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    text = "a\n" + "1\n" * 700_000
    threading.Thread(target=path.write_text, args=[text], daemon=True).start()
    assert read(path).height == 700_000 == sum(map(len, read.table.chunks))


def test_standard_input_imports_nothing_heavy():
    script = (
        "import sys; from leastwise.sources import *\n"
        "table = as_source('-').open({'area': Want.ANY, 'town': Want.ANY}, None)\n"
        "print([c.frame['area'].sum() for _ in 'ab' for c in table.chunks],"
        " {'pandas', 'pyarrow', 'fastexcel'} & set(sys.modules))"
    )
    zipped = gzip.compress(CLEAN.encode())
    done = subprocess.run([sys.executable, "-c", script], input=zipped, capture_output=True)
    assert done.stdout.strip() == b"[58.0, 58.0] set()"


@pytest.mark.parametrize("copies", [1, 400])
def test_empty_cells_beside_spelled_gaps(read, save, copies):
    frame = read(save("x,g\n" + ",a\n3.5,NA\nNA,\n6,b\n" * copies))
    assert frame["x"].to_list() == [None, 3.5, None, 6.0] * copies
    assert frame["g"].to_list() == ["a", None, None, "b"] * copies
