"""The later parts of a formula: absorbed categories, instruments, or a second score's terms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from leastwise.errors import Caveat, UsageError, quoted
from leastwise.formula.language.syntax import (
    POWER,
    Atom,
    Call,
    Chain,
    Dot,
    Literal,
    Name,
    Node,
    Parts,
    is_call,
    show,
    walk,
)
from leastwise.formula.language.terms import Expansion, Product
from leastwise.formula.language.tokens import fault
from leastwise.transforms.categories import Category
from leastwise.transforms.elementwise import Offset

# The categories whose combinations are the levels of one absorbed effect.
Combined: TypeAlias = tuple[Call, ...]


def absorbed_in(text: str, node: Node | None, ivreg: Caveat | None = None) -> tuple[Combined, ...]:
    """`| 0 |` absorbs nothing."""
    if node is None or (isinstance(node, Literal) and show(node) == "0"):
        return ()
    found: dict[frozenset[str], Combined] = {}
    try:
        ways = list(_combinations(text, node))
    except UsageError:
        if ivreg is None:
            raise
        raise fault(
            text, node.at, f"{quoted(show(node))} cannot be absorbed.\n{ivreg.cure}"
        ) from None
    for combined in ways:
        found.setdefault(frozenset(one.text for one in combined), combined)
    return tuple(found.values())


def _combinations(text: str, node: Node) -> Iterator[Combined]:
    match node:
        case Chain() if all(link.sign == "+" for link in node.links):
            for operand in node.operands:
                yield from _combinations(text, operand)
        case _:
            yield tuple({one.text: one for one in _categories(text, node)}.values())


def as_category(atom: Atom) -> Call:
    if isinstance(atom, Call) and is_call(atom, Category):
        return atom
    return Call(atom.at, Category(), (atom,), show(atom))


def _categories(text: str, node: Node) -> Iterator[Call]:
    match node:
        case Name() | Call():
            yield as_category(node)
        case Chain() if node.precedence == POWER:
            for operand in node.operands:
                yield from _categories(text, operand)
        case _:
            message = (
                f"{quoted(show(node))} cannot be absorbed.\n"
                "Name categories, joined by '+'; a^b has a level for each combination of two."
            )
            raise fault(text, node.at, message)


def second_terms(text: str, node: Node, others: Sequence[str], terms: Expansion) -> Expansion:
    """Those after the bar, where '.' stands for the columns `others`. Their atoms join `terms`."""
    second = Expansion(text, node, others)
    _refuse_bars(text, second)
    for atom in second.atoms.values():
        if is_call(atom, Offset):
            message = (
                "the model of the zeros takes no offset.\n"
                "Make it a term here, as in log(exposure), or put it before the bar."
            )
            raise fault(text, atom.at, message)
    terms.atoms = second.atoms | terms.atoms
    terms.doubts += [doubt for doubt in second.doubts if doubt not in terms.doubts]
    return second


def strata_in(text: str, calls: Iterable[Call]) -> Combined:
    """Several arguments, or several calls, have a stratum for each combination."""
    arguments = [argument for call in calls for argument in call.arguments]
    for one in arguments:
        if not isinstance(one, Name | Call):
            message = (
                "strata takes columns.\nWrite strata(a, b) for each combination of two, and put "
                "arithmetic or a test inside I()."
            )
            raise fault(text, one.at, message)
    categories = (category for one in arguments for category in _categories(text, one))
    return tuple({one.text: one for one in categories}.values())


def instrument_terms(
    text: str, parts: Parts, terms: Expansion
) -> tuple[tuple[Product, ...], tuple[Product, ...]]:
    """The endogenous terms, and the instruments that are no terms. Their atoms join `terms`."""
    if parts.endogenous is None or parts.instruments is None:
        return (), ()
    endogenous, instruments = (
        _products(text, node, terms) for node in (parts.endogenous, parts.instruments)
    )
    exogenous = set(map(frozenset, terms.products))
    for product in endogenous:
        for others, what in (exogenous, "term"), (map(frozenset, instruments), "instrument"):
            if frozenset(product) in others:
                message = (
                    f"{quoted(':'.join(product))} is endogenous, and is among the {what}s too.\n"
                    "Name it only once: y ~ controls | endogenous ~ instruments."
                )
                raise fault(text, parts.endogenous.at, message)
    return endogenous, tuple(one for one in instruments if frozenset(one) not in exogenous)


def _products(text: str, node: Node, terms: Expansion) -> tuple[Product, ...]:
    expansion = Expansion(text, node, ())
    _refuse_bars(text, expansion)
    if not (expansion.products and expansion.intercept) or Dot in map(type, walk(node)):
        message = (
            "endogenous terms and instruments must be named.\n"
            "Write them out, joined by '+'; '.' and the intercept belong to the first part."
        )
        raise fault(text, node.at, message)
    terms.atoms = expansion.atoms | terms.atoms
    terms.doubts += expansion.doubts
    return expansion.products


def _refuse_bars(text: str, expansion: Expansion) -> None:
    for node in expansion.bars.values():
        message = "a random effect cannot be in this part of a formula.\nLeave it out."
        raise fault(text, node.at, message)
