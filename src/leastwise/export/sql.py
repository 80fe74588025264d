"""A tree in the SQL of DuckDB, PostgreSQL or SQLite."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from leastwise.errors import UsageError, listed, nearest, quoted
from leastwise.export.prediction import prediction
from leastwise.expression import Tree
from leastwise.results import Fit

_SIGNS = {sign: sign for sign in ("+", "-", "*", "/", "<", "<=", ">", ">=")} | {
    "==": "=",
    "!=": "<>",
    "&": "AND",
    "|": "OR",
}
_CALENDAR = {"year": "%Y", "month": "%m", "day": "%d"}
# {0} stands for all the operands, with commas between them.
_STANDARD = {
    **{name: name.upper() + "({0})" for name in ("exp", "sqrt", "sin", "cos", "floor", "ceil")},
    **{
        name: name.upper() + "({0})" for name in ("log10", "least", "greatest", "lower", "coalesce")
    },
    **{
        part: f"CAST(EXTRACT({part.upper()} FROM DATE '1970-01-01' + CAST({{0}} AS INT)) AS FLOAT8)"
        for part in _CALENDAR
    },
    "log": "LN({0})",
    "log2": "LOG2({0})",
    "capped exp": "EXP({0})",
    "absolute": "ABS({0})",
    "^": "POWER({0})",
    "is null": "({0} IS NULL)",
    "number": "NULLIF(CAST({0} AS FLOAT8), 'NaN')",
    "text": "COALESCE(TRIM(CAST({0} AS TEXT)), '')",
    "days": "(CAST(EXTRACT(EPOCH FROM {0}) AS FLOAT8) / 86400)",
}


@dataclass(frozen=True)
class _Dialect:
    templates: dict[str, str]
    quote: str = '"'
    ignores_case: bool = True

    def spelled(self, value: Any) -> str:
        if not isinstance(value, Tree):
            return self._constant(value)
        match value.operation, value.operands:
            case "column", [name]:
                return _enclosed(name, self.quote)
            case "shared", [place]:
                return _enclosed(f"leastwise {place}", self.quote)
            case "sharing", [values, result]:
                names = (self.spelled(Tree("shared", (j,))) for j in range(len(values)))
                given = ",\n".join(map("{} AS {}".format, map(self.spelled, values), names))
                # With an offset, a planner does not copy the values into each place of use.
                inner = f"SELECT {given} LIMIT 1 OFFSET 0"
                return f"(SELECT {self.spelled(result)} FROM ({inner}) AS scores)"
            case "cases", [pairs, otherwise]:
                return self._case("CASE", pairs, otherwise)
            case "lookup", [key, pairs, otherwise]:
                return self._case(f"CASE {self.spelled(key)}", pairs, otherwise)
        parts = list(map(self.spelled, value.operands))
        if sign := _SIGNS.get(value.operation):
            return "(" + (f"\n  {sign} " if parts[2:] else f" {sign} ").join(parts) + ")"
        return self.templates[value.operation].format(", ".join(parts))

    def _case(self, start: str, pairs: Any, otherwise: Any) -> str:
        cases = [f"WHEN {self.spelled(when)} THEN {self.spelled(then)}" for when, then in pairs]
        cases += [f"ELSE {self.spelled(otherwise)}"] * (otherwise is not None)
        return " ".join([start, *cases, "END"])

    def _constant(self, value: Any) -> str:
        if isinstance(value, str):
            return _enclosed(value, "'")
        if isinstance(value, float):
            digits = repr(float(value)).replace("inf", "1e999")
            return self.templates["constant"].format(digits if "e" in digits else digits + "e0")
        return "NULL" if value is None else str(value).upper()


_DIALECTS = {
    "duckdb": _Dialect(_STANDARD | {"constant": "{0}"}),
    "postgres": _Dialect(
        _STANDARD
        | {
            "constant": "{0}::FLOAT8",
            # Its EXP fails where others give 0 or infinity, and its LEAST would skip a null.
            "exp": "EXP(FLOAT8LARGER({0}, -700))",
            "capped exp": "EXP(FLOAT8LARGER(FLOAT8SMALLER({0}, 700), -700))",
            "log2": "(LN({0}) / LN(2::FLOAT8))",
        },
        ignores_case=False,
    ),
    "sqlite": _Dialect(
        _STANDARD
        | {
            part: f"CAST(STRFTIME('{code}', {{0}} * 86400, 'unixepoch') AS REAL)"
            for part, code in _CALENDAR.items()
        }
        | {
            "constant": "{0}",
            "least": "MIN({0})",
            "greatest": "MAX({0})",
            # Any column may hold text, and a bare CAST would make 0 of 'NA'.
            "number": "CASE WHEN {0} = CAST({0} AS REAL) THEN CAST({0} AS REAL) END",
            "days": "(ROUND((JULIANDAY({0}) - 2440587.5) * 864e5) / 864e5)",
        },
        quote="`",  # a name in double quotes that matches no column would be taken as text
    ),
}


def to_sql(fit: Fit, dialect: str) -> str:
    if dialect not in _DIALECTS:
        raise UsageError(f"there is no dialect {quoted(dialect)}.\n{nearest(dialect, _DIALECTS)}")
    tree, names = prediction(fit), [name.lower() for name in fit.design.inputs]
    alike = [name for name in fit.design.inputs if names.count(name.lower()) > 1]
    if alike and _DIALECTS[dialect].ignores_case:
        raise UsageError(
            f"{dialect} cannot tell the columns {listed(alike)} apart.\nRename one, and fit again."
        )
    return _DIALECTS[dialect].spelled(tree)


def _enclosed(text: str, mark: str) -> str:
    if "\0" in text:
        raise UsageError(f"SQL cannot hold the zero byte in {quoted(text)}.\nCorrect the data.")
    return mark + text.replace(mark, 2 * mark) + mark
