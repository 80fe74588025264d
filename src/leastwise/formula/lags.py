"""`lag(x, k)` is a column of its own, which reading makes from x. So it has its own gaps and
range, and everything after reading may take rows in any order."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from leastwise.errors import UsageError, quoted
from leastwise.formula.syntax import Call, Chain, Lagged, Name, Negation, Node, show, source_of
from leastwise.transforms.base import Learner
from leastwise.transforms.categories import Category, Ordinal
from leastwise.transforms.lag import Lag


def lagged(call: Call) -> Name | Call:
    """The lag of an expression is that expression of the lags of its columns."""
    assert isinstance(call.transform, Lag)
    if isinstance(call.argument, Name):
        return Name(call.at, _column(call.argument, call.transform.k, call.text))
    return replace(call, arguments=(_shifted(call.argument, call.transform.k),))


def refuse_lags(columns: Iterable[str], reason: str) -> None:
    """`reason` goes on from "'lag(x)' cannot be used"."""
    for column in columns:
        if isinstance(column, Lagged):
            raise UsageError(
                f"{quoted(column)} cannot be used {reason}.\n"
                "Make the earlier value a column of the data, and use that column instead."
            )


def _column(node: Name, rows: int, text: str) -> Lagged:
    column = Lagged(text)
    column.source = source_of(node.name)
    column.rows = rows + (node.name.rows if isinstance(node.name, Lagged) else 0)
    return column


def _shifted(node: Node, rows: int) -> Node:
    match node:
        case Name():
            return replace(node, name=_column(node, rows, f"lag({show(node)}, {rows})"))
        case Negation():
            return replace(node, operand=_shifted(node.operand, rows))
        case Chain():
            links = (replace(link, operand=_shifted(link.operand, rows)) for link in node.links)
            return replace(node, first=_shifted(node.first, rows), links=tuple(links))
        case Call(transform=Learner() | Category() | Ordinal()):
            raise UsageError(
                f"{quoted(node.text)} learns from the rows, so it cannot be inside lag.\n"
                "Put lag inside it, as in scale(lag(x)) or C(lag(g))."
            )
        case Call():
            return replace(node, arguments=tuple(_shifted(one, rows) for one in node.arguments))
    return node
