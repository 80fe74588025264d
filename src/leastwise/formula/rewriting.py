"""A fitted formula with other terms or another response, as advice spells it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from leastwise.formula.base import Design
from leastwise.formula.design import FormulaDesign
from leastwise.formula.syntax import show


def rewrite(
    design: Design, remove: Collection[str], add: Sequence[str], response: str | None
) -> str | None:
    """None for arrays, which have no formula."""
    if not isinstance(design, FormulaDesign):
        return None
    gone = {*remove, *(term.spelling for term in design.endogenous), *design.gap_terms}
    kept = [term.spelling for term in design.terms if term.spelling not in gone]
    kept += [one.key for one in design.offsets]
    if not design.has_constant:
        kept.insert(0, "0")
    right = " + ".join([*kept, *add]) or "1"
    if design.source.others and not design.is_subset:
        # A formula with '.' is shorter as it was written.
        changes = [*(f"- {term}" for term in remove), *(f"+ {term}" for term in add)]
        right = " ".join([show(design.source.right.terms), *changes])
    return f"{response or design.outcome.key} ~ {right}{design.source.right.tail}"
