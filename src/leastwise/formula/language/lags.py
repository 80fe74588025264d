"""`lag(x, k)` is a column of its own, which reading makes from x. So it has its own gaps and
range, and everything after reading may take rows in any order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from leastwise.errors import UsageError, quoted
from leastwise.formula.language.functions import columns_setting
from leastwise.formula.language.syntax import (
    Call,
    Chain,
    Lagged,
    Name,
    Negation,
    Node,
    Series,
    show,
    source_of,
)
from leastwise.sources.table import Want, view
from leastwise.transforms.base import Learner
from leastwise.transforms.categories import Category, Ordinal
from leastwise.transforms.lag import Lag


def lag_of(call: Call) -> Name | Call:
    """The lag of an expression is that expression of the lags of its columns."""
    assert isinstance(call.transform, Lag)
    if isinstance(call.argument, Name):
        return Name(call.at, _column(call.argument, call.transform, call.text))
    return replace(call, arguments=(_lag_columns(call.argument, call.transform),))


def series_wants(names: Iterable[str]) -> Iterator[tuple[str, Want]]:
    """The columns that tell the units and times of those that are lags."""
    for name in names:
        if isinstance(name, Lagged):
            yield from ((column, Want.LABEL) for column in name.series.by or ())
            if name.series.time is not None:
                yield name.series.time, Want.NUMBER


def view_of(name: str, want: Want) -> str:
    """A view of a lag is the lag of that view."""
    if not isinstance(name, Lagged):
        return view(name, want)
    key = Lagged(view(name, want))
    key.source, key.rows, key.series = view(name.source, want), name.rows, name.series
    return key


def refuse_lags(columns: Iterable[str], reason: str) -> None:
    """`reason` goes on from "'lag(x)' cannot be used"."""
    for column in columns:
        if isinstance(column, Lagged):
            raise UsageError(
                f"{quoted(column)} cannot be used {reason}.\n"
                "Make the earlier value a column of the data, and use that column instead."
            )


def _column(node: Name, lag: Lag, text: str) -> Lagged:
    column = Lagged(text)
    column.source, column.rows = source_of(node.name), lag.k
    column.series = Series(lag.by, lag.time[0] if lag.time else None)
    if isinstance(node.name, Lagged):
        if node.name.series != column.series:
            raise UsageError(
                f"{quoted(node.name)} is inside a lag of another series.\n"
                "Give both the same by and time."
            )
        column.rows += node.name.rows
    return column


def _settings(lag: Lag) -> str:
    by = [] if lag.by is None else [columns_setting("by", lag.by)]
    time = [columns_setting("time", lag.time)] if lag.time else []
    return ", ".join(map(str, [lag.k, *by, *time]))


def _lag_columns(node: Node, lag: Lag) -> Node:
    match node:
        case Name():
            return replace(node, name=_column(node, lag, f"lag({show(node)}, {_settings(lag)})"))
        case Negation():
            return replace(node, operand=_lag_columns(node.operand, lag))
        case Chain():
            links = (replace(link, operand=_lag_columns(link.operand, lag)) for link in node.links)
            return replace(node, first=_lag_columns(node.first, lag), links=tuple(links))
        case Call(transform=Learner() | Category() | Ordinal()):
            raise UsageError(
                f"{quoted(node.text)} learns from the rows, so it cannot be inside lag.\n"
                "Put lag inside it, as in scale(lag(x)) or C(lag(g))."
            )
        case Call():
            return replace(node, arguments=tuple(_lag_columns(one, lag) for one in node.arguments))
    return node
