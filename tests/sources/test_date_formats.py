"""The dates, times and encodings of Stata, SPSS and SAS, and files known by their first bytes."""

import datetime as dt
import gzip
import pickle
import sqlite3

import duckdb
import pandas as pd
import pyreadstat
import pytest

from leastwise import DataError, scan

WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
DAYS = [-4000, 0, 19_000, 19_001, 2_932_896]  # since 1970; the last is 9999-12-31
FROM_1960 = (dt.date(1970, 1, 1) - dt.date(1960, 1, 1)).days
FROM_1582 = (dt.date(1970, 1, 1) - dt.date(1582, 10, 14)).days
TIMES = [day + 0.25 for day in DAYS]
SPANS = [-0.5, 0, 0.25, 1.5, 40]
# The suffix, some formats, the days, those before 1970 that the count starts, and its units a day.
FAMILIES = [
    ("dta", "%td %d %-td %tdnn/dd/CCYY %dD_m_Y", DAYS, FROM_1960, 1),
    ("dta", "%tc %tcDDmonCCYY_HH:MM %tcMonth_dd", TIMES, FROM_1960, 86_400_000),
    ("dta", "%tcHH:MM %tchh:MM:SS.sss_am", SPANS, 0, 86_400_000),
    ("dta", "%tm %tq %ty %9.0g", DAYS, 0, 1),
    ("sav", "DATE11 ADATE10 SDATE10 MOYR8 QYR8 WKYR10", DAYS, FROM_1582, 86_400),
    ("sav", "DATETIME23.2 YMDHMS19", TIMES, FROM_1582, 86_400),
    ("sav", "TIME8 DTIME11 MTIME5", SPANS, 0, 86_400),
    ("sav", "WKDAY3 MONTH3 F8.2", DAYS, 0, 1),
    ("xpt", "DATE9. MONYY7. YYQ6. WORDDATX. DDMMYYP10. E8601DA. NLDATE20.", DAYS, FROM_1960, 1),
    ("xpt", "DATETIME20.3 DTDATE9. E8601DZ. NLDATM. B8601DN.", TIMES, FROM_1960, 86_400),
    ("xpt", "TIME8. HOUR5.2 MMSS8. TOD8.", SPANS, 0, 86_400),
    ("xpt", "BEST12. DOLLAR8.2 DAYTYPE.", DAYS, 0, 1),
]


@pytest.mark.parametrize(("suffix", "formats", "days", "start", "units"), FAMILIES)
def test_every_family_of_formats(suffix, formats, days, start, units, read, tmp_path):
    formats = formats.split()
    stored = [(day + start) * units for day in days]
    frame = pd.DataFrame({f"c{n}": [*stored, None] for n in range(len(formats))}, dtype=float)
    named = dict(zip(frame, formats, strict=True))
    WRITERS[suffix](frame.assign(y=1.0), path := tmp_path / f"a.{suffix}", variable_format=named)
    for column in read(path, list(frame)):
        assert column.to_list() == pytest.approx([*days, None], abs=1e-9), named[column.name]


def test_leap_seconds_and_times_of_day(read, tmp_path):
    """27 leap seconds came before 2017, and the last of them just before."""
    new_year = (dt.date(2017, 1, 1) - dt.date(1960, 1, 1)).days * 86_400
    seconds = pd.Series([new_year + 27, new_year - 86_400 + 26, 0.0])
    frame = pd.DataFrame({"at": seconds * 1000, "clock": (new_year + 21_600) * 1000.0})
    formats = {"at": "%tC", "clock": "%tcHH:MM"}
    pyreadstat.write_dta(frame, path := tmp_path / "a.dta", variable_format=formats)
    assert read(path).rows() == [(17_167, 0.25), (17_166, 0.25), (-FROM_1960, 0.25)]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *[("EUC-KR", "서울"), ("EUC-JP", "東京"), ("sjis", "東京"), ("gbk", "北京")],
        *[("macintosh", "é"), ("latin1", "é"), ("koi8_r", "мир"), ("cp1251", "мир")],
    ],
)
def test_an_encoding_by_any_of_pythons_names(encoding, word, read, tmp_path):
    frame = pd.DataFrame({"town": [word.encode(encoding).decode("latin1")]})
    frame.to_stata(path := tmp_path / "a.dta", version=114, write_index=False)
    assert read(scan(path, encoding=encoding)).item() == word


@pytest.mark.parametrize(
    ("suffix", "choices"),
    [
        *[("dta", {}), ("dta", {"version": 8}), ("sav", {}), ("sav", {"compress": True})],
        *[("xpt", {"file_format_version": 5}), ("xpt", {"file_format_version": 8})],
    ],
)
def test_a_statistical_file_by_any_name(suffix, choices, read, tmp_path):
    WRITERS[suffix](pd.DataFrame({"x": [1.5, 2]}), path := tmp_path / f"a.{suffix}8", **choices)
    assert read(path).rows() == [(1.5,), (2,)]


def test_files_of_other_kinds_are_not_blamed_on_their_encoding(read, save, tmp_path):
    for name, connect in ("SQLite", sqlite3.connect), ("DuckDB", duckdb.connect):
        connection = connect(str(tmp_path / name))
        connection.execute("create table t (x int)")
        connection.close()
    save(gzip.compress(pickle.dumps([1])), "pickle")
    save(b"\xfa\x01" + bytes(20), "format that")
    for name in "SQLite", "DuckDB", "pickle", "format that":
        with pytest.raises(DataError, match=f"is not text, but .*{name}"):
            read(tmp_path / name)
