"""A fitted formula with other terms or another response, as advice spells it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from leastwise.formula.base import Design
from leastwise.formula.design import FormulaDesign
from leastwise.formula.language.formula import parse
from leastwise.formula.language.syntax import SUM, show, source_of
from leastwise.formula.language.tokens import is_bare


def rewrite(
    design: Design, remove: Collection[str], add: Sequence[str], response: str | None
) -> str | None:
    """None for arrays, which have no formula. A term leaves both sides of a bar, and joins the
    first."""
    if not isinstance(design, FormulaDesign):
        return None
    left = response or design.outcome.key
    if design.source.sides:
        first, second = design.on_side(0), design.on_side(1)
        return f"{left} ~ {_sum_of(first, remove, add)} | {_sum_of(second, remove, ())}"
    right = _sum_of(design, remove, add)
    if design.source.others and not design.is_subset:
        # A formula with '.' is shorter as it was written.
        changes = [*(f"- {term}" for term in remove), *(f"+ {term}" for term in add)]
        right = " ".join([show(design.source.right.terms, SUM), *changes])
    return f"{left} ~ {right}{design.source.right.tail}"


def with_other_terms(
    design: FormulaDesign, remove: Collection[str], add: Sequence[str]
) -> FormulaDesign:
    """A design for the same columns and response, whose formula spells out each term."""
    text = f"{show(design.source.response)} ~ {_sum_of(design, remove, add)}"
    # Other columns are in backticks already, so none may be taken for a term such as ramp(x, k=9).
    header = list(filter(is_bare, dict.fromkeys(map(source_of, design.types))))
    other = FormulaDesign.plan(parse(text).expand(header), design.types, design.coding)
    return replace(
        other,
        outcome=design.outcome,
        may_be_shares=design.may_be_shares,
        class_weights=design.class_weights,
        mean_weight=design.mean_weight,
    )


def _sum_of(design: FormulaDesign, remove: Collection[str], add: Sequence[str]) -> str:
    gone = {*remove, *(term.spelling for term in design.endogenous), *design.gap_terms}
    kept = [term.spelling for term in design.terms if term.spelling not in gone]
    kept += [one.key for one in design.offsets]
    if strata := design.source.strata:
        kept.append(f"strata({', '.join(one.text for one in strata)})")
    kept += [one.spelling for one in design.source.random if one.spelling not in gone]
    if not design.has_constant:
        kept.insert(0, "0")
    return " + ".join([*kept, *add]) or "1"
