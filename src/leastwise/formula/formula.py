"""A formula that has been read, but has met no data beyond a header."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from leastwise.errors import DataError, UsageError, nearest, quoted
from leastwise.formula import arithmetic
from leastwise.formula.parser import parse_sides
from leastwise.formula.syntax import Atom, Call, Dot, Name, Node, columns, is_call, show, walk
from leastwise.formula.terms import Expansion, Product
from leastwise.formula.tokens import fault
from leastwise.sources.table import Want
from leastwise.transforms.base import Numeric
from leastwise.transforms.elementwise import Offset, Trials
from leastwise.transforms.words import Words


def strictest(*wants: Want) -> Want:
    """Of several uses of one column, the one that decides how it is read."""
    return min(wants, key=[Want.NUMBER, Want.TEXT, Want.ANY, Want.LABEL].index)


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    response: Atom
    right: Node
    others: tuple[str, ...]  # what '.' stands for: nothing until `expand`
    intercept: bool
    products: tuple[Product, ...]  # the terms, lower orders first
    atoms: Mapping[str, Atom]  # their factors
    offsets: tuple[Atom, ...]

    @property
    def names(self) -> list[str]:
        """The columns mentioned, the response's first."""
        return columns(self.response, self.right)

    @property
    def wants(self) -> dict[str, Want]:
        """The columns that a fit reads, and what each must be."""
        uses: dict[str, set[Want]] = {}
        for atom in self.response, *self.atoms.values(), *self.offsets:
            for column, want in arithmetic.wants(atom):
                uses.setdefault(column.name, set()).add(want)
                if uses[column.name] >= {Want.NUMBER, Want.TEXT}:
                    message = (
                        f"column {quoted(column.name)} is used both as text and as a number.\n"
                        "Leave one of the two terms out."
                    )
                    raise fault(self.text, column.at, message)
        return {name: strictest(*found) for name, found in uses.items()}

    def expand(self, header: Sequence[str], reserved: Collection[str] = ()) -> Formula:
        """With '.' as every column of `header` that has no other role and is not `reserved`."""
        taken = {*columns(self.response, *self.offsets), *reserved}
        has_dot = any(isinstance(node, Dot) for node in walk(self.right))
        others = [name for name in header if name not in taken] if has_dot else []
        formula = _expanded(self.text, self.response, self.right, others)
        # Reading will miss the columns that are used, but not one that is only taken away.
        known = {*header, *formula.wants}
        for name in self.names:
            if name not in known:
                raise DataError(f"there is no column {quoted(name)}.\n{nearest(name, header)}")
        if not (formula.intercept or formula.products):
            message = "the formula has no terms and no intercept.\nAdd a term, or write y ~ 1."
            raise fault(self.text, self.right.at, message)
        return formula


def parse(text: str) -> Formula:
    if not isinstance(text, str):
        raise UsageError(
            f"a formula is text, not {quoted(type(text).__name__)}.\n"
            "The formula comes first and the data second: fit('y ~ x', data)."
        )
    left, right = parse_sides(text)
    return _expanded(text, _response(text, left), right, [])


def _expanded(text: str, response: Atom, right: Node, others: Sequence[str]) -> Formula:
    expansion = Expansion(text, right, others)
    for atom in expansion.atoms.values():
        arithmetic.check(text, atom)
    products, offsets = [], []
    for product in expansion.products:
        for atom in map(expansion.atoms.__getitem__, product):
            if is_call(atom, Trials):
                message = "cbind is for the response.\nWrite cbind(successes, failures) ~ terms."
                raise fault(text, atom.at, message)
            if is_call(atom, Offset) and product[1:]:
                message = "an offset cannot be in an interaction.\nMultiply inside its brackets."
                raise fault(text, atom.at, message)
        if is_call(atom, Offset):
            offsets.append(atom)
        else:
            products.append(product)
    atoms = {key: expansion.atoms[key] for product in products for key in product}
    if (key := show(response),) in products:
        message = f"the response {quoted(key)} is also a term.\nRemove it from the right side."
        raise fault(text, atoms[key].at, message)
    terms = expansion.intercept, tuple(products), atoms, tuple(offsets)
    return Formula(text, response, right, tuple(others), *terms)


def _response(text: str, left: Node) -> Atom:
    if not isinstance(left, Name | Call):
        raise fault(
            text,
            left.at,
            "the response must be one column, or a function of columns.\n"
            "Arithmetic goes inside I(), as in I(y / n), and a name with signs in backticks.",
        )
    match left:
        case Call(transform=Words() | Numeric(basis_size=int())):
            message = (
                f"{quoted(left.text)} stands for several columns.\nFit one response at a time."
            )
            raise fault(text, left.at, message)
        case Call(transform=Offset()):
            raise fault(text, left.at, "an offset is a term.\nPut it on the right side.")
    arithmetic.check(text, left)
    return left
