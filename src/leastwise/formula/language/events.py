"""`i(period, treated, ref=3)`, written out as the product that it stands for."""

from __future__ import annotations

from collections.abc import Sequence

from leastwise.formula.language.arithmetic import is_text
from leastwise.formula.language.functions import Setting
from leastwise.formula.language.syntax import Call, Chain, Link, Literal, Node, is_call, show
from leastwise.transforms.categories import Category
from leastwise.transforms.events import Multiplier, Periods


def periods_of(call: Call, periods: Periods, settings: Sequence[Setting]) -> Call:
    text = ", ".join([show(call.argument), *map(str, settings)])
    return Call(call.at, periods, call.arguments[:1], f"i({text})")


def multiply_periods(periods: Call, by: Node) -> Chain:
    if is_call(by, Category) or is_text(by):
        call = as_periods(by)
    else:
        number = Chain(by.at, Literal(by.at, 1), (Link(by.at, "*", by),))
        call = Call(by.at, Multiplier(show(by)), (by,), f"I({show(number)})")
    return Chain(periods.at, periods, (Link(by.at, ":", call),))


def as_periods(node: Node) -> Call:
    """i(node), for a second category."""
    if isinstance(node, Call) and isinstance(node.transform, Category):
        return Call(node.at, Periods(**vars(node.transform)), node.arguments, f"i({node.text})")
    return Call(node.at, Periods(), (node,), f"i({show(node)})")
