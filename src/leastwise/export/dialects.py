"""How DuckDB, PostgreSQL and SQLite each write the operations of an expression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from leastwise.sources.cells.spelling import INVISIBLE, WHITESPACE

_CALENDAR = {"year": "%Y", "month": "%m", "day": "%d"}
_SAME_NAME = ("exp", "sqrt", "sin", "cos", "floor", "ceil", "log2", "log10", "lower", "coalesce")


@dataclass(frozen=True)
class Dialect:
    # For each operation, its text: {0} and {1} stand for operands, and {all} for the list of them.
    # One that is absent is beyond this database.
    templates: dict[str, str]
    quote: str = '"'
    ignores_case: bool = True
    composes_accents: bool = True
    # DuckDB makes a join of a subquery, which puts the rows in another order.
    shares_in_list: bool = False


def _tidy_steps(characters: Callable[[str], str], composed: str) -> str:
    """The steps of `sources.cells.spelling.tidy`, with '' for a gap."""
    text = "CAST({0} AS TEXT)"
    for old, new in INVISIBLE.items():
        text = f"REPLACE({text}, {characters(old)}, '{new}')"
    return f"COALESCE(TRIM({composed.format(text)}, {characters(WHITESPACE)}), '')"


def _exact_at_powers(logarithm: str, base: int) -> str:
    """A quotient of logarithms gives 2.999… for 1,000, which `floor` would notice."""
    whole = f"ROUND({logarithm})"
    return f"CASE WHEN POWER({base}, {whole}) = {{0}} THEN {whole} ELSE {logarithm} END"


def _microseconds(time: str) -> str:
    return f"CAST(ROUND(EXTRACT(EPOCH FROM {time}) * 1000000) AS FLOAT8)"


def _julian_microseconds(time: str) -> str:
    """SQLite's calendar has only milliseconds."""
    return f"(ROUND((JULIANDAY({time}) - 2440587.5) * 864e5) * 1e3)"


_COMMON = {
    **{name: name.upper() + "({all})" for name in _SAME_NAME},
    "constant": "{0}",
    "log": "LN({0})",
    "capped exp": "EXP({0})",
    "absolute": "ABS({0})",
    "^": "POWER({all})",
    "is null": "({0} IS NULL)",
}
_WITH_COLUMN_TYPES = {
    **{
        part: f"CAST(EXTRACT({part.upper()} FROM DATE '1970-01-01' + CAST({{0}} AS INT)) AS FLOAT8)"
        for part in _CALENDAR
    },
    "least": "LEAST({all})",
    "greatest": "GREATEST({all})",
    **dict.fromkeys(("number", "code"), "NULLIF(CAST({0} AS FLOAT8), 'NaN')"),
    "decimal": "NULLIF(CAST(CAST({0} AS TEXT) AS FLOAT8), 'NaN')",
    "single": "CAST(CAST({0} AS FLOAT4) AS FLOAT8)",
    **dict.fromkeys(("instant", "clock", "duration"), _microseconds("{0}")),
    "time": _microseconds("CAST({0} AS TIMESTAMP)"),
    "own clock, if kept": "CAST(NULL AS FLOAT8)",
    "instant in zone": _microseconds("TIMEZONE({1}, CAST({0} AS TIMESTAMP))"),
    "local time": _microseconds("TIMEZONE({1}, TO_TIMESTAMP({0} / 1000000))"),
}
_DUCKDB = {
    "text": _tidy_steps(
        lambda text: f"DECODE(UNHEX('{text.encode().hex()}'))", "NFC_NORMALIZE({})"
    ),
    "code": "NULLIF(TRY_CAST({0} AS FLOAT8), 'NaN')",
    "is zoned": "(TYPEOF({0}) IN ('TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ_NS'))",
}
_POSTGRES = {
    "constant": "{0}::FLOAT8",
    "text": _tidy_steps(
        lambda text: "U&'" + "".join(f"\\{ord(one):04X}" for one in text) + "'", "NORMALIZE({})"
    ),
    "is zoned": "(PG_TYPEOF({0}) = 'TIMESTAMPTZ'::REGTYPE)",
    "log2": _exact_at_powers("(LN({0}) / LN(2::FLOAT8))", 2),
    # Its EXP fails where others give 0 or infinity, and its LEAST would skip a null.
    "exp": "EXP(FLOAT8LARGER({0}, -700))",
    "capped exp": "EXP(FLOAT8LARGER(FLOAT8SMALLER({0}, 700), -700))",
}
_LOCAL_TEXT = (
    "CASE WHEN {0} GLOB '*[-+][0-9][0-9]:[0-9][0-9]' THEN SUBSTR({0}, 1, LENGTH({0}) - 6) "
    "ELSE RTRIM({0}, 'Z') END"
)
_SQLITE = {
    **{
        part: f"CAST(STRFTIME('{code}', {{0}} * 86400, 'unixepoch') AS REAL)"
        for part, code in _CALENDAR.items()
    },
    "least": "MIN({all})",
    "greatest": "MAX({all})",
    "log2": _exact_at_powers("LOG2({0})", 2),
    "log10": _exact_at_powers("LOG10({0})", 10),
    # Any column may hold text, and a bare CAST would make 0 of 'NA'.
    **dict.fromkeys(
        ("number", "code", "decimal"),
        "CASE WHEN {0} = CAST({0} AS NUMERIC) THEN CAST({0} AS REAL) END",
    ),
    # It has no float32. Veltkamp's split, with 2²⁹ + 1, rounds to the same 24 bits.
    "single": "({0} * 536870913e0 - ({0} * 536870913e0 - {0}))",
    "text": _tidy_steps(lambda text: f"CHAR({', '.join(str(ord(one)) for one in text)})", "{}"),
    "is zoned": f"({_LOCAL_TEXT} <> {{0}})",
    "instant": _julian_microseconds("{0}"),
    **dict.fromkeys(("time", "own clock", "own clock, if kept"), _julian_microseconds(_LOCAL_TEXT)),
    "clock": _julian_microseconds("'1970-01-01 ' || {0}"),
}

DIALECTS = {
    "duckdb": Dialect(_COMMON | _WITH_COLUMN_TYPES | _DUCKDB, shares_in_list=True),
    "postgres": Dialect(_COMMON | _WITH_COLUMN_TYPES | _POSTGRES, ignores_case=False),
    # A name in double quotes that matches no column would be taken as text.
    "sqlite": Dialect(_COMMON | _SQLITE, quote="`", composes_accents=False),
}
