"""The terms of either kind of design, and formulas that differ a little from a model's own."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from leastwise.dataset import AnyDesign, ArrayDesign
from leastwise.errors import printable
from leastwise.formula.factors import Role
from leastwise.formula.syntax import Name, show

_LONGEST_FORMULA = 240


@dataclass(frozen=True)
class Term:
    name: str
    columns: range
    inputs: tuple[str, ...]
    factors: tuple[str, ...]  # as a formula spells them
    is_numeric: bool = True

    @property
    def spelling(self) -> str:
        return ":".join(self.factors)


def terms_of(design: AnyDesign) -> list[Term]:
    if isinstance(design, ArrayDesign):
        return [
            Term(name, range(j, j + 1), (name,), (name,)) for j, name in enumerate(design.names)
        ]
    return [
        Term(
            term.name,
            term.columns,
            term.inputs,
            tuple(factor.key for factor in coded.factors),
            all(factor.role is Role.NUMBERS for factor in coded.factors),
        )
        for term, coded in zip(design.terms, design.coded, strict=True)
    ]


def spelled(column: str) -> str:
    return show(Name(0, column))


def plain_response(design: AnyDesign) -> str | None:
    """The response as a formula spells it, if it is a column as it stands."""
    if isinstance(design, ArrayDesign):
        return "y"
    return design.outcome.key if isinstance(design.outcome.node, Name) else None


def refit(
    design: AnyDesign,
    remove: Collection[str] = (),
    add: Sequence[str] = (),
    response: str | None = None,
) -> str:
    """A last sentence that gives the changed formula; empty if there is none, or it is too long."""
    if isinstance(design, ArrayDesign):
        return ""
    kept = [term.spelling for term in terms_of(design) if term.spelling not in remove]
    right = " + ".join(["0"] * (not design.intercept) + kept + list(add)) or "1"
    if design.source.others and len(design.coded) == len(design.source.products):
        # A formula with '.' is shorter as it was written.
        changes = [*(f"- {term}" for term in remove), *(f"+ {term}" for term in add)]
        right = " ".join([show(design.source.right), *changes])
    formula = f"{response or design.outcome.key} ~ {right}"
    return f" Try: {printable(formula)}" if len(formula) <= _LONGEST_FORMULA else ""
