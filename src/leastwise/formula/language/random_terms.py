"""Reading `(x | g)`: which terms vary at random between the levels of which grouping."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from leastwise.errors import quoted
from leastwise.formula.language.parts import Combined, as_category
from leastwise.formula.language.syntax import Chain, Dot, Node, is_call, show, walk
from leastwise.formula.language.terms import Expansion, Product
from leastwise.formula.language.tokens import fault
from leastwise.transforms.categories import Strata
from leastwise.transforms.elementwise import Offset
from leastwise.transforms.smooths import Smooth
from leastwise.transforms.words import Hashed


@dataclass(frozen=True)
class RandomTerm:
    group: Combined  # several for a:b
    intercept: bool
    products: tuple[Product, ...]
    is_correlated: bool
    at: int

    @property
    def group_key(self) -> frozenset[str]:
        return frozenset(one.text for one in self.group)

    @property
    def spelling(self) -> str:
        terms = [*(() if self.intercept else "0"), *(":".join(one) for one in self.products)]
        bar, group = "|" if self.is_correlated else "||", ":".join(one.text for one in self.group)
        return f"({' + '.join(terms) or 1} {bar} {group})"


def random_terms(text: str, terms: Expansion) -> tuple[RandomTerm, ...]:
    """Those among the `terms`, whose atoms they join. One that is written twice counts once."""
    found = {one.spelling: one for node in terms.bars.values() for one in _read(text, node, terms)}
    return tuple(found.values())


def _read(text: str, node: Chain, terms: Expansion) -> Iterator[RandomTerm]:
    link, *spare = node.links
    if spare:
        message = "a random effect has one bar.\nWrite (x | a) + (x | b), or (x | a/b) to nest."
        raise fault(text, spare[0].at, message)
    _check_parts(text, node)
    varying, groups = Expansion(text, node.first, ()), Expansion(text, link.operand, ())
    if not (varying.intercept or varying.products):
        raise fault(text, node.at, "nothing varies here.\nWrite (1 | group) or (0 + x | group).")
    if not (groups.products and groups.intercept):
        message = "the bar must be followed by a grouping.\nName a column: (1 | school)."
        raise fault(text, link.operand.at, message)
    terms.atoms = varying.atoms | terms.atoms
    terms.doubts += varying.doubts
    for product in groups.products:
        group = tuple(as_category(groups.atoms[key]) for key in product)
        yield RandomTerm(group, varying.intercept, varying.products, link.sign == "|", node.at)


def _check_parts(text: str, node: Chain) -> None:
    for part in (part for side in node.operands for part in walk(side)):
        if _cannot_vary(part):
            message = (
                f"{quoted(show(part))} cannot be inside a random effect.\nName columns there, as "
                "in (x | group); for a curve in each group, write s(x, by=group)."
            )
            raise fault(text, part.at, message)
    for side in node.operands:
        for inner in Expansion(text, side, ()).bars.values():
            message = "one random effect is inside another.\nWrite (1 | school/pupil) to nest."
            raise fault(text, inner.at, message)


def _cannot_vary(node: Node) -> bool:
    kinds = Smooth, Offset, Strata, Hashed
    return isinstance(node, Dot) or any(is_call(node, kind) for kind in kinds)
