"""An expression for Polars."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

import polars as pl

from leastwise.export.prediction import prediction
from leastwise.expression import Tree, Value
from leastwise.formula.language.arithmetic import TESTS
from leastwise.results import Fit
from leastwise.sources.cells.spelling import tidy_expression

_SIGNS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = TESTS | {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
}


def _calendar(part: str, days: pl.Expr) -> pl.Expr:
    return getattr(days.cast(pl.Int32).cast(pl.Date).dt, part)().cast(pl.Float64)  # type: ignore[no-any-return]


def _logarithm(base: float, x: pl.Expr) -> pl.Expr:
    """Its own gives 2.999… for 1,000, which `floor` would notice."""
    whole = x.log(base).round()
    return pl.when(base**whole == x).then(whole).otherwise(x.log(base))


def _if_zoned(cells: pl.Expr) -> pl.Expr:
    """The column if its times have a zone, and else no column, which `coalesce` passes over."""
    return (cells.meta.as_selector() & pl.selectors.datetime(time_zone="*")).as_expr()


def _microseconds(times: pl.Expr) -> pl.Expr:
    return times.dt.epoch("us").cast(pl.Float64)


def _own_clock(cells: pl.Expr) -> pl.Expr:
    local = _if_zoned(cells).dt.replace_time_zone(None)
    return pl.coalesce(_microseconds(local), _microseconds(cells))


def _instant_in_zone(cells: pl.Expr, zone: str) -> pl.Expr:
    times = cells.cast(pl.Datetime("us"))
    return _microseconds(
        times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    )


def _local_time(microseconds: pl.Expr, zone: str) -> pl.Expr:
    times = microseconds.cast(pl.Int64).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    return _microseconds(times.dt.replace_time_zone(None))


_FUNCTIONS: dict[str, Callable[..., pl.Expr]] = {
    **{
        name: getattr(pl.Expr, name)
        for name in ("log", "exp", "sqrt", "sin", "cos", "floor", "ceil")
    },
    **{part: partial(_calendar, part) for part in ("year", "month", "day")},
    "log2": partial(_logarithm, 2.0),
    "log10": partial(_logarithm, 10.0),
    "capped exp": pl.Expr.exp,
    "absolute": pl.Expr.abs,
    "least": pl.min_horizontal,
    "greatest": pl.max_horizontal,
    "coalesce": pl.coalesce,
    "is null": pl.Expr.is_null,
    "lower": lambda text: text.str.to_lowercase(),
    "number": lambda cells: cells.cast(pl.Float64).fill_nan(None),
    "single": lambda numbers: numbers.cast(pl.Float32).cast(pl.Float64),
    "text": lambda cells: tidy_expression(cells.cast(pl.String)).fill_null(""),
    "code": lambda cells: cells.cast(pl.String).cast(pl.Float64, strict=False).fill_nan(None),
    "decimal": lambda cells: cells.cast(pl.String).cast(pl.Float64).fill_nan(None),
    "instant": _microseconds,
    **dict.fromkeys(("time", "own clock", "own clock, if kept"), _own_clock),
    "clock": lambda cells: (cells.cast(pl.Time).cast(pl.Int64) // 1000).cast(pl.Float64),
    "duration": lambda cells: cells.dt.total_microseconds().cast(pl.Float64),
    "is zoned": lambda cells: pl.coalesce(_if_zoned(cells).is_not_null(), False),
}


def to_polars(fit: Fit) -> pl.Expr:
    return _build(prediction(fit)).alias("prediction")


def _build(value: Value) -> pl.Expr:
    if not isinstance(value, Tree):
        return pl.lit(value, pl.Float64 if isinstance(value, float) else None)
    match value.operation, value.operands:
        case "column", [name]:  # Polars takes '*' and '^…$' as patterns
            return pl.col(f"^{pl.escape_regex(name)}$" if name.startswith(("*", "^")) else name)
        case "shared", [place]:
            return pl.field(str(place))
        case "sharing", [values, result]:
            shared = pl.struct(_build(one).alias(str(j)) for j, one in enumerate(values))
            return shared.struct.with_fields(result=_build(result)).struct.field("result")
        case "/", [left, right] if not _a_column(right) and (column := _a_column(left)):
            # Polars would multiply by a constant's inverse, and the floor of 49 / 49 would be 0.
            return _build(left) / (_build(column).is_null() * 0.0 + _build(right))
        case "cases", [pairs, otherwise]:
            return _first([(_build(test), _build(then)) for test, then in pairs], _build(otherwise))
        case "lookup", _:
            return _look_up(value)
        case "highest", [scores, labels]:
            place = pl.concat_list(map(_build, scores)).list.arg_max()
            return place.replace_strict(dict(enumerate(labels)), default=None)
        case "instant in zone", [cells, zone, _]:
            return _instant_in_zone(_build(cells), zone)
        case "local time", [instant, zone, _]:
            return _local_time(_build(instant), zone)
    parts = list(map(_build, value.operands))
    if value.operation in _SIGNS:
        return reduce(_SIGNS[value.operation], parts)
    return _FUNCTIONS[value.operation](*parts)


def _a_column(part: object) -> Tree | None:
    """Any that an expression reads."""
    if isinstance(part, Tree):
        operands = part.operands[:1] if part.operation == "sharing" else part.operands
        return part if part.operation in ("column", "shared") else _a_column(operands)
    return next(filter(None, map(_a_column, part)), None) if isinstance(part, tuple) else None


def _first(cases: Sequence[tuple[pl.Expr, pl.Expr]], otherwise: pl.Expr) -> pl.Expr:
    """By halves, since Polars' time grows faster than the square of the depth of `when`s."""
    if len(cases) == 1:
        [(test, then)] = cases
        return pl.when(test).then(then).otherwise(otherwise)
    early, late = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    is_early = pl.any_horizontal(test for test, _ in early)
    return pl.when(is_early).then(_first(early, pl.lit(None))).otherwise(_first(late, otherwise))


def _look_up(lookup: Tree) -> pl.Expr:
    """Lookups within a lookup, by one table for each key: from the branch that a row is in, and
    its level, to its next branch. Polars would compute every branch of a `when` for every row."""
    branches: list[Value] = [lookup]
    place = pl.lit(0, pl.Int64)
    while keys := [one.operands[0] for one in branches if isinstance(one, Tree)]:
        tables = [
            one.operands[1:] if isinstance(one, Tree) and one.operands[0] is keys[0] else ((), one)
            for one in branches
        ]
        levels = dict.fromkeys(level for pairs, _ in tables for level, _ in pairs)
        codes = {level: code for code, level in enumerate(levels)}
        branches, moves = [otherwise for _, otherwise in tables], {}
        for branch, (pairs, _) in enumerate(tables):
            for level, value in pairs:
                moves[codes[level] * len(tables) + branch] = len(branches)
                branches.append(value)
        code = _build(keys[0]).replace_strict(codes, default=len(codes), return_dtype=pl.Int64)
        place = (code * len(tables) + place).replace_strict(moves, default=place)
    return pl.lit(pl.Series(branches, dtype=pl.Float64)).gather(place)
