"""`i(period, treated, ref=3)`, written out as the product that it stands for."""

from __future__ import annotations

from collections.abc import Sequence

from leastwise.formula.functions import Setting
from leastwise.formula.syntax import Call, Chain, Link, Literal, Node, show
from leastwise.transforms.events import Multiplier, Periods


def periods_of(call: Call, periods: Periods, settings: Sequence[Setting]) -> Call:
    text = ", ".join([show(call.argument), *map(str, settings)])
    return Call(call.at, periods, call.arguments[:1], f"i({text})")


def multiplied(periods: Call, by: Node) -> Chain:
    """Times 1, so that true and false are numbers and not a second category."""
    number = Chain(by.at, Literal(by.at, 1), (Link(by.at, "*", by),))
    call = Call(by.at, Multiplier(show(by)), (number,), f"I({show(number)})")
    return Chain(periods.at, periods, (Link(by.at, ":", call),))
