"""A function of an endogenous column is endogenous too, so it cannot be its own instrument."""

from __future__ import annotations

from collections.abc import Iterable

from leastwise.errors import UsageError, listed
from leastwise.formula.language.formula import Formula
from leastwise.formula.language.syntax import Lagged, Node, columns, show
from leastwise.formula.language.terms import Product


def refuse_endogenous_controls(formula: Formula) -> None:
    """A term of several columns, such as price:region, is endogenous through those that are not
    controls on their own. An earlier value of a column counts as another column."""
    later = {*formula.endogenous, *formula.instruments}
    controls = {one: _columns(formula, one) for one in formula.products if one not in later}
    absorbed = {"^".join(map(show, way)): _read_by(way) for way in formula.absorbed}
    uses = [*controls.values(), *absorbed.values()]
    exogenous = {column for own in uses if len(own) == 1 for column in own}
    endogenous = [
        own - exogenous or own for own in (_columns(formula, one) for one in formula.endogenous)
    ]
    if ways := [name for name, own in absorbed.items() if any(it <= own for it in endogenous)]:
        raise UsageError(
            "an absorbed category made from an endogenous column is endogenous too, and would bias "
            f"the fit: {listed(ways)}.\nLeave it out, or make it a term of the last part."
        )
    tainted = [one for one, own in controls.items() if any(it <= own for it in endogenous)]
    if not tainted:
        return
    kept = [
        *(one for one in controls if one not in tainted),
        *((show(it),) for it in formula.offsets),
    ]
    if not formula.has_constant:
        kept.insert(0, ("0",))
    middle = f" | {show(formula.right.absorbed)}" if formula.right.absorbed else ""
    raise UsageError(
        f"a control made from an endogenous column is endogenous too, and would bias the fit: "
        f"{listed(map(':'.join, tainted))}.\n"
        "Move it to the last part, with an instrument of its own: "
        f"{show(formula.response)} ~ {_sum(kept) or '1'}{middle} | "
        f"{_sum([*formula.endogenous, *tainted])} ~ "
        f"{_sum([*formula.instruments, *_instruments_for(formula, tainted, endogenous)])}"
    )


def _instruments_for(
    formula: Formula, controls: list[Product], endogenous: list[set[tuple[str, int]]]
) -> Iterable[Product]:
    """Each control with the first instrument in the place of its endogenous factors; with none to
    multiply, a power of that instrument."""
    power, every = 1, set[tuple[str, int]]().union(*endogenous)
    for first in formula.instruments[:1]:
        for control in controls:
            others = [key for key in control if every.isdisjoint(_columns(formula, (key,)))]
            if others:
                yield tuple(dict.fromkeys([*first, *others]))
            else:
                power += 1
                yield (f"I({first[0]}^{power})", *first[1:])


def _columns(formula: Formula, product: Product) -> set[tuple[str, int]]:
    return _read_by(formula.atoms[key] for key in product)


def _read_by(nodes: Iterable[Node]) -> set[tuple[str, int]]:
    """The columns, each with how many rows earlier it is read."""
    names = columns(*nodes)
    return {(name.source, name.rows) if isinstance(name, Lagged) else (name, 0) for name in names}


def _sum(products: Iterable[Product]) -> str:
    return " + ".join(dict.fromkeys(map(":".join, products)))
