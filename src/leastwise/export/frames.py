"""A tree as a Polars expression."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import polars as pl

from leastwise.export.prediction import prediction
from leastwise.expression import Tree
from leastwise.formula.arithmetic import TESTS
from leastwise.results import Fit

_SIGNS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = TESTS | {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    # Polars would multiply by a constant's inverse, and the floor of 49 / 49 would be 0.
    "/": lambda left, right: left / (left * 0.0 + right),
    "^": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
}


def _calendar(part: str, days: pl.Expr) -> pl.Expr:
    return getattr(days.cast(pl.Int32).cast(pl.Date).dt, part)().cast(pl.Float64)  # type: ignore[no-any-return]


_FUNCTIONS: dict[str, Callable[..., pl.Expr]] = {
    **{name: getattr(pl.Expr, name) for name in ("log", "log10", "exp", "sqrt", "sin", "cos")},
    **{part: partial(_calendar, part) for part in ("year", "month", "day")},
    "log2": lambda x: x.log(2),
    "capped exp": pl.Expr.exp,
    "floor": pl.Expr.floor,
    "ceil": pl.Expr.ceil,
    "absolute": pl.Expr.abs,
    "least": pl.min_horizontal,
    "greatest": pl.max_horizontal,
    "coalesce": pl.coalesce,
    "is null": pl.Expr.is_null,
    "lower": lambda text: text.str.to_lowercase(),
    "number": lambda cells: cells.cast(pl.Float64).fill_nan(None),
    "text": lambda cells: cells.cast(pl.String).str.strip_chars().fill_null(""),
    "days": lambda cells: _SIGNS["/"](cells.dt.epoch("us"), pl.lit(864e8)),
}


def to_polars(fit: Fit) -> pl.Expr:
    return _built(prediction(fit), ()).alias("prediction")


def _built(value: Any, shared: Sequence[pl.Expr]) -> pl.Expr:
    if not isinstance(value, Tree):
        return pl.lit(value, pl.Float64 if isinstance(value, float) else None)
    build = partial(_built, shared=shared)
    match value.operation, value.operands:
        case "column", [name]:  # Polars takes '*' and '^…$' as patterns
            return pl.col(f"^{pl.escape_regex(name)}$" if name.startswith(("*", "^")) else name)
        case "shared", [place]:
            return shared[place]  # type: ignore[no-any-return]
        case "sharing", [values, result]:
            return _built(result, list(map(build, values)))
        case "cases", [pairs, otherwise]:
            return _first([(build(test), build(then)) for test, then in pairs], build(otherwise))
        case "lookup", [key, pairs, otherwise]:
            key, otherwise = build(key), build(otherwise)
            if any(isinstance(then, Tree) for _, then in pairs):
                return _first([(key == level, build(then)) for level, then in pairs], otherwise)
            return key.replace_strict(dict(pairs), default=otherwise, return_dtype=pl.Float64)
    parts = list(map(build, value.operands))
    if value.operation in _SIGNS:
        return reduce(_SIGNS[value.operation], parts)
    return _FUNCTIONS[value.operation](*parts)


def _first(cases: list[tuple[pl.Expr, pl.Expr]], otherwise: pl.Expr) -> pl.Expr:
    chain: Any = pl
    for test, then in cases:
        chain = chain.when(test).then(then)
    return chain.otherwise(otherwise)  # type: ignore[no-any-return]
