"""A formula that has been read, but has met no data beyond a header."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from leastwise.errors import Caveat, DataError, UsageError, nearest, quoted
from leastwise.formula.language import arithmetic, clashes
from leastwise.formula.language.lags import series_wants
from leastwise.formula.language.parser import parse_sides
from leastwise.formula.language.parts import (
    Combined,
    absorbed_in,
    instrument_terms,
    second_terms,
    strata_in,
)
from leastwise.formula.language.random_terms import RandomTerm, random_terms
from leastwise.formula.language.syntax import (
    CONSTANTS,
    Atom,
    Call,
    Dot,
    Lagged,
    Name,
    Node,
    Parts,
    columns,
    in_backticks,
    is_call,
    show,
    source_of,
    walk,
)
from leastwise.formula.language.terms import Doubt, Expansion, Product
from leastwise.formula.language.tokens import fault
from leastwise.sources.table import Want
from leastwise.transforms.base import Numeric
from leastwise.transforms.categories import Strata
from leastwise.transforms.elementwise import Identity, Offset
from leastwise.transforms.responses import LeftSide, Surv
from leastwise.transforms.smooths import Smooth
from leastwise.transforms.words import Hashed

_BY_STRICTNESS = [Want.NUMBER, Want.CODES, Want.TEXT, Want.ANY, Want.LABEL, Want.HASHED]


def strictest(*wants: Want) -> Want:
    """Of several uses of one column, the one that decides how it is read."""
    found = min(wants, key=_BY_STRICTNESS.index)
    return Want.CODES if found is Want.NUMBER and len(set(wants)) > 1 else found


class Side(NamedTuple):
    """The terms on one side of the bar."""

    intercept: bool
    products: tuple[Product, ...]


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    response: Atom
    right: Parts
    others: tuple[str, ...]  # what '.' stands for: nothing until `expand`
    intercept: bool
    # The terms, lower orders first; then the endogenous ones, and then their instruments.
    products: tuple[Product, ...]
    atoms: Mapping[str, Atom]  # their factors
    offsets: tuple[Atom, ...]
    doubts: tuple[Doubt, ...]
    absorbed: tuple[Combined, ...] = ()
    endogenous: tuple[Product, ...] = ()
    instruments: tuple[Product, ...] = ()
    # Both, if a second score has terms of its own. `intercept` and `products` are then of either.
    sides: tuple[Side, ...] = ()
    strata: Combined = ()
    random: tuple[RandomTerm, ...] = ()

    @cached_property
    def names(self) -> list[str]:
        """The columns of the data that are mentioned, the response's first."""
        return list(dict.fromkeys(map(source_of, columns(self.response, *self.right.nodes))))

    @cached_property
    def wants(self) -> Mapping[str, Want]:
        """The columns that a fit reads, and what each must be."""
        uses: dict[str, set[Want]] = {}
        by_source: dict[str, set[Want]] = {}
        for atom in self.nodes:
            for column, want in arithmetic.wants(atom):
                uses.setdefault(column.name, set()).add(want)
                by_source.setdefault(source := source_of(column.name), set()).add(want)
                if by_source[source] >= {Want.NUMBER, Want.TEXT}:
                    message = (
                        f"column {quoted(source)} is used both as text and as a number.\n"
                        "Leave one of the two terms out."
                    )
                    raise fault(self.text, column.at, message)
        for name, want in list(series_wants(uses)):
            uses.setdefault(name, set()).add(want)
        return {name: strictest(*found) for name, found in uses.items()}

    @property
    def uses(self) -> list[tuple[str, Want]]:
        """Each mention of a column of the data, with what it has to be there."""
        mentions = (mention for atom in self.nodes for mention in arithmetic.wants(atom))
        return [(it.name, want) for it, want in mentions if source_of(it.name) == it.name]

    @property
    def nodes(self) -> list[Atom]:
        """The response and every factor."""
        return [
            self.response,
            *self.atoms.values(),
            *self.offsets,
            *chain(self.strata, *self.absorbed, *(one.group for one in self.random)),
        ]

    @property
    def has_constant(self) -> bool:
        return self.intercept or bool(self.absorbed)

    @property
    def labels(self) -> set[str]:
        return {name for name, want in self.wants.items() if want is Want.LABEL}

    @cached_property
    def has_dot(self) -> bool:
        return any(isinstance(node, Dot) for side in self.right.sides for node in walk(side))

    def expand(self, header: Sequence[str], reserved: Collection[str] = ()) -> Formula:
        """Read again in the light of the data's columns, which win over `pi` and the like, and
        with '.' as every one that has no other role and is not `reserved`."""
        text, misread = clashes.resolve_clashes(self.text, header)
        constants = CONSTANTS.keys() - header
        is_same = text == self.text and constants.isdisjoint(self.names)
        formula = self if is_same else parse(text, constants, bool(self.sides))
        for name in misread:
            if missing := [one for one in formula.names if one in name and one not in header]:
                raise DataError(
                    f"there is no column {quoted(missing[0])}.\n"
                    f"The column {quoted(name)} goes in backticks: {in_backticks(name)}."
                )
        formula = formula.expand_dot(header, reserved)
        doubts = (*map(_misread_name, misread), *formula.doubts)
        return replace(formula, doubts=doubts) if misread else formula

    def expand_dot(self, header: Sequence[str], reserved: Collection[str] = ()) -> Formula:
        """The part of `expand` that gives '.' its meaning."""
        terms, *later = self.right.nodes
        with_roles = [self.response, *self.offsets, *self.strata, *(() if self.sides else later)]
        with_roles += [call for one in self.random for call in one.group]
        with_roles += [one for one in self.atoms.values() if _is_curve(one)]
        taken = {*map(source_of, columns(*with_roles)), *reserved}
        others = [name for name in header if name not in taken] if self.has_dot else []
        is_same = tuple(others) == self.others
        formula = self if is_same else _expand_formula(self.text, self.response, self.right, others)
        # Reading will miss the columns that are used, but not one that is only taken away.
        known = {*header, *map(source_of, formula.wants)}
        for name in self.names:
            if name not in known:
                raise DataError(f"there is no column {quoted(name)}.\n{nearest(name, header)}")
        plain = {*self.names, *others, *reserved}
        for part in chain(*map(walk, (self.response, terms, *later))):
            if isinstance(part, Name) and isinstance(part.name, Lagged) and part.name in plain:
                message = (
                    f"a column is called {quoted(part.name)} too.\nRename it, or drop the lag."
                )
                raise fault(self.text, part.at, message)
        if not (formula.has_constant or formula.products or formula.random):
            message = "the formula has no terms and no intercept.\nAdd a term, or write y ~ 1."
            raise fault(self.text, terms.at, message)
        for side, node in zip(formula.sides, self.right.sides, strict=False):
            if not (side.intercept or side.products):
                message = "this side of the bar has no terms and no intercept.\nWrite 1 for it."
                raise fault(self.text, node.at, message)
        return formula


def parse(text: str, constants: Collection[str] = (), bar_starts_terms: bool = False) -> Formula:
    """`pi` is taken for a column unless it is among the `constants`.

    The loss says whether a bar starts the terms of its second score, or absorbed effects.
    """
    if not isinstance(text, str):
        raise UsageError(
            f"a formula is text, not {quoted(type(text).__name__)}.\n"
            "The formula comes first and the data second: fit('y ~ x', data)."
        )
    left, right = parse_sides(text, constants, bar_starts_terms)
    return _expand_formula(text, _response(text, left), right, [])


def _expand_formula(text: str, response: Atom, right: Parts, others: Sequence[str]) -> Formula:
    expansion, ivreg = Expansion(text, right.terms, others), None
    if right.absorbed is not None:
        from leastwise.formula.language.ivreg import ivreg_caveat

        ivreg = ivreg_caveat(text, response, right, others)
    absorbed = absorbed_in(text, right.absorbed, ivreg)
    if ivreg:
        expansion.doubts.append(Doubt((), ivreg))
    endogenous, instruments = instrument_terms(text, right, expansion)
    second = None if right.second is None else second_terms(text, right.second, others, expansion)
    random = random_terms(text, expansion)
    calls = {
        key: atom
        for key, atom in expansion.atoms.items()
        if isinstance(atom, Call) and is_call(atom, Strata)
    }
    strata = strata_in(text, (calls[key] for key in calls if (key,) in expansion.products))
    ordinary = (atom for key, atom in expansion.atoms.items() if key not in calls)
    for atom in *ordinary, *strata, *chain(*absorbed, *(one.group for one in random)):
        if isinstance(atom, Call) and isinstance(atom.transform, LeftSide):
            example = atom.transform.example
            message = f"{example.partition('(')[0]} is for the response.\nWrite {example} ~ terms."
            raise fault(text, atom.at, message)
        arithmetic.check(text, atom)
    products, offsets = [], []
    for product in *expansion.products, *endogenous, *instruments:
        if among := [calls[key] for key in product if key in calls]:
            if product[1:] or product not in expansion.products:
                message = (
                    "strata() is a term by itself.\nFor a slope in each stratum, write "
                    "x:C(group) + strata(group)."
                )
                raise fault(text, among[0].at, message)
            continue
        for atom in map(expansion.atoms.__getitem__, product):
            if is_call(atom, Offset) and product[1:]:
                message = "an offset cannot be in an interaction.\nMultiply inside its brackets."
                raise fault(text, atom.at, message)
        if is_call(atom, Offset):
            if product not in expansion.products:
                raise fault(text, atom.at, "an offset is a term.\nPut it before the first '|'.")
            offsets.append(atom)
        else:
            products.append(product)
    intercept, sides = expansion.intercept and not absorbed, tuple[Side, ...]()
    if second is not None:
        sides = Side(intercept, tuple(products)), Side(second.intercept, second.products)
        first = set(map(frozenset, products))
        products += [one for one in second.products if frozenset(one) not in first]
        intercept = intercept or second.intercept
    used = [*products, *(product for one in random for product in one.products)]
    atoms = {key: expansion.atoms[key] for product in used for key in product}
    if (key := show(response),) in used:
        message = f"the response {quoted(key)} is also a term.\nRemove it from the right side."
        raise fault(text, atoms[key].at, message)
    terms = intercept, tuple(products), atoms, tuple(offsets), tuple(expansion.doubts)
    later = absorbed, endogenous, instruments, sides, strata
    return Formula(text, response, right, tuple(others), *terms, *later, random=random)


def _is_curve(atom: Atom) -> bool:
    """Whether it is a smooth that holds the straight line in each of its inputs."""
    if not (isinstance(atom, Call) and isinstance(atom.transform, Smooth)):
        return False
    return not atom.transform.is_interaction and all(isinstance(it, Name) for it in atom.arguments)


def _misread_name(name: str) -> Doubt:
    return Doubt(
        (),
        Caveat(
            "operators_in_name",
            f"the data has a column {quoted(name)}, but in the formula its signs are operators.",
            f"For the column, write {in_backticks(name)}; "
            "for the operators, change the spaces around them.",
            subject=name,
        ),
    )


def _response(text: str, left: Node) -> Atom:
    if not isinstance(left, Name | Call):
        if not columns(left):
            message = (
                "the response must be a column, or be computed from columns.\n"
                "Name one; a name such as `2024` or `sale price` goes in backticks."
            )
            raise fault(text, left.at, message)
        left = Call(left.at, Identity(), (left,), show(left))
    match left:
        case Call(transform=Hashed() | Smooth() | Numeric(basis_size=int())):
            message = (
                f"{quoted(left.text)} stands for several columns.\nFit one response at a time."
            )
            raise fault(text, left.at, message)
        case Call(transform=Offset()):
            raise fault(text, left.at, "an offset is a term.\nPut it on the right side.")
        case Call(transform=Surv(), arguments=[_, _, _, spare, *_]):
            message = (
                "Surv was given too many arguments.\n"
                "Write Surv(time, event), or Surv(start, stop, event)."
            )
            raise fault(text, spare.at, message)
    arithmetic.check(text, left)
    return left
